"""Reading a task's examples from users' files."""
