"""What all commands share: errors, flags, the console, files and threads."""
