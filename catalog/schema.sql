-- Small pages keep an idle catalog near 16 KB and a one-row commit's write short.
PRAGMA page_size = 1024;
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN;
-- An encrypted store also has the table data_key (see keys.py). There every BLOB is sealed, and an
-- object's name is a keyed hash.
-- Tables, projections, container references and runs take their ids from one counter.
CREATE TABLE store (id TEXT, epoch INT, ahm INT, last_id INT);
-- A table's last change is at `changed_epoch`, or at its last rows in `wos` if they are later.
CREATE TABLE tables (id INTEGER PRIMARY KEY, projections BLOB, changed_epoch INT);
CREATE TABLE versions (table_id INT, epoch INT, definition BLOB, PRIMARY KEY (table_id, epoch))
    WITHOUT ROWID;
CREATE TABLE refs (id INTEGER PRIMARY KEY, projection_id INT, record BLOB);
-- The owner is a container reference, or a table for its WOS.
CREATE TABLE deletes (owner_id INT, first_entry INT, vector BLOB, PRIMARY KEY (owner_id, first_entry));
CREATE TABLE wos (table_id INT, start INT, epoch INT, rows BLOB, PRIMARY KEY (table_id, start));
CREATE TABLE objects (kind TEXT, name TEXT, record BLOB, PRIMARY KEY (kind, name)) WITHOUT ROWID;
CREATE TABLE commits (
    epoch INT, line INT, committed_at REAL, record BLOB, PRIMARY KEY (epoch, line)
) WITHOUT ROWID;
PRAGMA user_version = 1;
COMMIT;
