"""Transactions of any items, from files and from Python's collections, frames and matrices."""
