"""A module a page, or a small package where a page needs several files."""
