"""The improvement loops. They meet through data and never import each other."""
