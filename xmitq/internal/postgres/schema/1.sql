-- Version 1. Every write is one call of a function here, so it commits itself and no frozen client can hold a lock.
-- Through a pooler the client commits, and the server ends a transaction that stays idle.

CREATE TABLE zmqdr_schema (version int NOT NULL);
INSERT INTO zmqdr_schema VALUES (1);

CREATE TABLE zmqdr_stores (
    id      text PRIMARY KEY,
    pool    text NOT NULL,
    created timestamptz NOT NULL DEFAULT date_trunc('second', now()),
    salt    bigint NOT NULL,
    state   text NOT NULL DEFAULT 'open', -- or 'retired', 'being taken over' or 'taken over'
    taker   text NOT NULL DEFAULT '',     -- the store that has taken it over
    -- The lease. It is free once it has expired, and at once when its owner gives it up.
    owner   text NOT NULL DEFAULT '',
    epoch   bigint NOT NULL DEFAULT 0,
    expires timestamptz NOT NULL DEFAULT '-infinity',
    adopted boolean NOT NULL DEFAULT false,
    depths  jsonb NOT NULL DEFAULT '{}'   -- as its owner last reported them
);

-- The lease again, once for the journal and once for the vault, so that neither waits for the other's commit.
CREATE TABLE zmqdr_fences (
    store  text REFERENCES zmqdr_stores ON DELETE CASCADE,
    stream text,
    epoch  bigint NOT NULL DEFAULT 0,
    writes bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (store, stream)
) WITH (fillfactor = 10);

CREATE TABLE zmqdr_journal (
    store      text COLLATE "C",
    number     bigint,
    generation bigint NOT NULL,
    records    bytea NOT NULL,
    PRIMARY KEY (store, number)
) WITH (toast_tuple_target = 8160);

CREATE TABLE zmqdr_vault (
    store text COLLATE "C",
    key   bytea,
    value bytea NOT NULL,
    PRIMARY KEY (store, key)
);

-- The vault's values are compressed already, and the journal's are short-lived.
ALTER TABLE zmqdr_journal ALTER records SET STORAGE EXTERNAL;
ALTER TABLE zmqdr_vault ALTER value SET STORAGE EXTERNAL;

CREATE TABLE zmqdr_notes (pool text, key text, value bytea NOT NULL, PRIMARY KEY (pool, key));

CREATE TABLE zmqdr_branches (
    store     text REFERENCES zmqdr_stores ON DELETE CASCADE,
    id        text,
    xid       text NOT NULL,
    maker     text NOT NULL,
    since     timestamptz NOT NULL DEFAULT clock_timestamp(),
    decision  text NOT NULL DEFAULT '',
    heuristic int NOT NULL DEFAULT 0,
    forgotten boolean NOT NULL DEFAULT false,
    PRIMARY KEY (store, id)
);
CREATE INDEX ON zmqdr_branches (xid);

-- zmqdr_fence begins each write to a store. It locks the stream's row, so a claim waits for the write or the write sees the claim.
-- A write has a number, and is repeated under it when its answer is lost. others is the last confirmed write of the other stream.
CREATE FUNCTION zmqdr_fence(of_store text, of_stream text, held bigint, number bigint, others bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE zmqdr_fences SET writes = number WHERE store = of_store AND stream = of_stream AND epoch = held AND writes IN (number - 1, number);
    IF FOUND AND (SELECT writes FROM zmqdr_fences WHERE store = of_store AND stream <> of_stream) >= others THEN
        RETURN;
    ELSIF EXISTS (SELECT FROM zmqdr_fences WHERE store = of_store AND stream = of_stream AND epoch <= held) THEN
        RAISE 'the database has gone back' USING ERRCODE = 'ZQ002';
    END IF;
    RAISE 'the lease is lost' USING ERRCODE = 'ZQ001';
END $$;

-- A repeat writes again. The first try may be visible though no standby has it, and only a commit that writes waits for one.
CREATE FUNCTION zmqdr_append(of_store text, held bigint, n bigint, others bigint, of_generation bigint, content bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM zmqdr_fence(of_store, 'journal', held, n, others);
    INSERT INTO zmqdr_journal VALUES (of_store, n, of_generation, content)
        ON CONFLICT (store, number) DO UPDATE SET generation = excluded.generation, records = excluded.records;
END $$;

-- A null value deletes its key.
CREATE FUNCTION zmqdr_write(of_store text, held bigint, n bigint, others bigint, keys bytea[], contents bytea[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM zmqdr_fence(of_store, 'vault', held, n, others);
    FOR i IN 1 .. cardinality(keys) LOOP
        IF contents[i] IS NULL THEN
            DELETE FROM zmqdr_vault WHERE store = of_store AND key = keys[i];
        ELSE
            INSERT INTO zmqdr_vault VALUES (of_store, keys[i], contents[i]) ON CONFLICT (store, key) DO UPDATE SET value = excluded.value;
        END IF;
    END LOOP;
END $$;

-- It keeps the last group that is saved, by which a reader knows that no later one is missing.
CREATE FUNCTION zmqdr_trim(of_store text, held bigint, n bigint, others bigint, below bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM zmqdr_fence(of_store, 'vault', held, n, others);
    DELETE FROM zmqdr_journal WHERE store = of_store AND number < below;
END $$;

CREATE FUNCTION zmqdr_wipe(of_store text, held bigint, n bigint, others bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM zmqdr_fence(of_store, 'vault', held, n, others);
    UPDATE zmqdr_journal SET records = '' WHERE store = of_store;
END $$;

CREATE FUNCTION zmqdr_set_state(of_store text, held bigint, n bigint, others bigint, new_state text, new_taker text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM zmqdr_fence(of_store, 'vault', held, n, others);
    UPDATE zmqdr_stores SET state = new_state, taker = new_taker WHERE id = of_store;
END $$;

CREATE FUNCTION zmqdr_drop_branches(of_store text, held bigint, n bigint, others bigint, ids text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM zmqdr_fence(of_store, 'vault', held, n, others);
    DELETE FROM zmqdr_branches WHERE store = of_store AND id = ANY (ids);
END $$;

-- zmqdr_claim returns no row unless the lease is free and still has the epoch that the caller saw.
-- An epoch comes from the clock, so none is given twice even if the database goes back.
CREATE FUNCTION zmqdr_claim(of_store text, seen bigint, new_owner text, term interval, adopting boolean)
RETURNS TABLE (held bigint, appends bigint, vault_writes bigint) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE zmqdr_stores
        SET owner = new_owner, adopted = adopting, expires = clock_timestamp() + term, epoch = greatest(epoch + 1, extract(epoch FROM clock_timestamp()) * 1e6)
        WHERE id = of_store AND epoch = seen AND expires <= clock_timestamp()
        RETURNING epoch INTO held;
    IF FOUND THEN
        UPDATE zmqdr_fences SET epoch = held WHERE store = of_store AND stream = 'journal' RETURNING writes INTO STRICT appends;
        UPDATE zmqdr_fences SET epoch = held WHERE store = of_store AND stream = 'vault' RETURNING writes INTO STRICT vault_writes;
        RETURN NEXT;
    END IF;
END $$;

CREATE FUNCTION zmqdr_create(new_id text, of_pool text, new_salt bigint, new_owner text, term interval)
RETURNS TABLE (held bigint, appends bigint, vault_writes bigint) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO zmqdr_stores (id, pool, salt) VALUES (new_id, of_pool, new_salt);
    INSERT INTO zmqdr_fences (store, stream) VALUES (new_id, 'journal'), (new_id, 'vault');
    RETURN QUERY SELECT * FROM zmqdr_claim(new_id, 0, new_owner, term, false);
END $$;

-- Only a store that will never be served again can be deleted.
CREATE FUNCTION zmqdr_delete(of_store text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM zmqdr_stores WHERE id = of_store AND state IN ('retired', 'taken over') AND expires <= clock_timestamp();
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    DELETE FROM zmqdr_journal WHERE store = of_store;
    DELETE FROM zmqdr_vault WHERE store = of_store;
    RETURN true;
END $$;
