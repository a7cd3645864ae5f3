"""The first format, from which migrations start."""

revision = "0001"
down_revision = None


def upgrade() -> None:
    """Do nothing: no format is older, and `formats.create` gives a new database the latest."""
