"""Teachers trained by back-propagating through the student."""
