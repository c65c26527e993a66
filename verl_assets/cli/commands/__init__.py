"""Each command's name and options. Its work is imported when it runs, so that --help is quick."""
