-- What keeps keys in order across a pool. Package barrier has the rules.

CREATE SEQUENCE zmqdr_rounds;

-- What waits in each store. epoch and number only keep an older report from replacing a newer.
CREATE TABLE zmqdr_reports (
    store    text PRIMARY KEY REFERENCES zmqdr_stores ON DELETE CASCADE,
    epoch    bigint NOT NULL,
    number   bigint NOT NULL,
    round    bigint NOT NULL,
    appended bigint NOT NULL,
    waiting  bytea NOT NULL
) WITH (fillfactor = 10);

-- nextval logs 32 values ahead, so most calls write nothing. The lock lasts until a call that does write has
-- committed, on the standbys too. So nobody learns of a round that a failover could give out again.
CREATE FUNCTION zmqdr_round(of_store text, beginning boolean, OUT round bigint, OUT decided boolean) LANGUAGE plpgsql AS $$
BEGIN
    IF beginning THEN
        PERFORM pg_advisory_xact_lock('zmqdr_rounds'::regclass::oid::int, 0);
        round := nextval('zmqdr_rounds');
    ELSE
        PERFORM pg_advisory_xact_lock_shared('zmqdr_rounds'::regclass::oid::int, 0);
        SELECT CASE WHEN is_called THEN last_value ELSE 0 END INTO round FROM zmqdr_rounds;
    END IF;
    decided := EXISTS (SELECT FROM zmqdr_branches WHERE store = of_store AND decision <> '');
END $$;
