"""Turns wikitext, the markup of MediaWiki, into running text."""
