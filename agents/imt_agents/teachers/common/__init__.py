"""What several families of teachers share."""
