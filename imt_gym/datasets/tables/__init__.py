"""Users' tables: a file becomes cells, cells become typed columns, and columns become features."""
