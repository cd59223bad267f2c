"""Compiled steps that the text readers share: lines, words and decimal numbers."""
