"""What every section is made of: tables, their files and figures."""
