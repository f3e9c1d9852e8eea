"""Runs a job in DuckDB, and writes the named queries to FOLDER/QUERY.csv.

Usage: python tests/sql/batch.py JOB LOAD FOLDER QUERY...
JOB is the text of a job, and LOAD the statements that fill its tables.
"""

import sys

import answers
import duckdb

job, load, folder, *queries = sys.argv[1:]
db = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
answers.declare(db, job)
db.execute(load)
for query in queries:
    db.execute(f"COPY {query} TO '{folder}/{query}.csv'")
