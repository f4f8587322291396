-- The reserve takes up room on the database's disk, to be given up when that is full. Its rows mean nothing.
-- It is in no WAL, and with one short row on each page it adds little to a dump.
-- A longer column would have a TOAST table, whose index a TRUNCATE must find room to write anew.
CREATE UNLOGGED TABLE zmqdr_reserve (filler char(450)) WITH (fillfactor = 10, autovacuum_enabled = off);

-- zmqdr_fill_reserve adds up to 8 MiB to the reserve, and says whether it is then whole.
-- Each store needs room to sweep two generations of its journal, and to go on writing that while it drains.
-- No more is kept than draining could give back.
CREATE FUNCTION zmqdr_fill_reserve() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    mib    constant bigint = 1 << 20;
    wanted bigint = least(64 * mib * (SELECT count(*) FROM zmqdr_stores), pg_table_size('zmqdr_vault') + pg_table_size('zmqdr_journal'));
    lacks  bigint = wanted / (8 * mib) * (8 * mib) - pg_relation_size('zmqdr_reserve');
BEGIN
    INSERT INTO zmqdr_reserve SELECT '' FROM generate_series(1, least(lacks, 8 * mib) / 8192);
    RETURN lacks <= 8 * mib;
END $$;
