"""Reading a program entry and the options given to it."""
