"""Text to ids and character offsets, with WordPiece or SentencePiece."""
