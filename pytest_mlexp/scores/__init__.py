"""Series of fold scores: selecting, pairing and combining them."""
