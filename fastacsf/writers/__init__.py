"""Structures and their labels, written as text."""
