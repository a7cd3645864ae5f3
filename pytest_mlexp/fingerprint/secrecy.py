"""The former home of `pytest_mlexp.secrecy`."""

from pytest_mlexp.secrecy import is_secret_name, redact, scrub, slow_digest

__all__ = ["is_secret_name", "redact", "scrub", "slow_digest"]
