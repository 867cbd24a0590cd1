"""Reading and writing tables. `distfs.data.formats` lists the file formats."""
