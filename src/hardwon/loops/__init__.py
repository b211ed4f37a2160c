"""The improvement loops. They meet through stored data, and only `learn` is imported by other loops."""
