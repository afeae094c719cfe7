"""What the user is told: the noise that was found, the verdict, and the report's figures."""
