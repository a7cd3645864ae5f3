"""Every use of another library's private parts, each with a test that fails if they change."""
