"""The tables and views, and the records that go in and out of them."""
