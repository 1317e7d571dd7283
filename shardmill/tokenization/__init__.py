"""Converts text to token ids and character offsets, with WordPiece or SentencePiece."""
