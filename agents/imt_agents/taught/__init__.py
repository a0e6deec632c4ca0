"""What an episode leaves behind: the student, and the examples that it was taught."""
