"""The subcommands of `scrygpu`."""
