"""The `daskmm` command."""
