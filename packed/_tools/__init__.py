"""Tools that describe a program to its author: advise, explain and the layout report."""
