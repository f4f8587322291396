-- Version 2 of leases and fences. A gateway of 0.2.0 that is running goes on writing its stores through these functions.

ALTER TABLE zmqdr_stores
    ADD schema  int NOT NULL DEFAULT 1,    -- the version under which it was last claimed
    ADD appends bigint NOT NULL DEFAULT 0; -- as of the last renewal, so that the next owner notices rows that have left the journal's end

DELETE FROM zmqdr_notes WHERE value = ''; -- which is how 0.2.0 deletes one

-- zmqdr_appended is the number of a store's last append, or null if there is no such store.
-- The journal's fence has that number only as of the last claim, which counts if rows were missing then.
-- A plan outlives the size that the journal had when it was made, so it must use the index.
CREATE FUNCTION zmqdr_appended(store text) RETURNS bigint LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN (
        SELECT greatest(f.writes, (SELECT j.number FROM zmqdr_journal j WHERE j.store = $1 ORDER BY j.number DESC LIMIT 1))
        FROM zmqdr_fences f WHERE f.store = $1 AND f.stream = 'journal');
END $$;

-- An append locks its fence and does not change it, since its own row holds its number. Each change would
-- leave a version of the fence, which every later append must pass for as long as anyone holds a snapshot.
CREATE OR REPLACE FUNCTION zmqdr_fence(of_store text, of_stream text, held bigint, number bigint, others bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF of_stream = 'journal' THEN
        PERFORM FROM zmqdr_fences WHERE store = of_store AND stream = 'journal' AND epoch = held FOR NO KEY UPDATE;
        IF FOUND AND zmqdr_appended(of_store) IN (number - 1, number)
            AND (SELECT writes FROM zmqdr_fences WHERE store = of_store AND stream = 'vault') >= others THEN
            RETURN;
        END IF;
    ELSE
        UPDATE zmqdr_fences SET writes = number WHERE store = of_store AND stream = 'vault' AND epoch = held AND writes IN (number - 1, number);
        IF FOUND AND zmqdr_appended(of_store) >= others THEN
            RETURN;
        END IF;
    END IF;
    IF EXISTS (SELECT FROM zmqdr_fences WHERE store = of_store AND stream = of_stream AND epoch <= held) THEN
        RAISE 'the database has gone back' USING ERRCODE = 'ZQ002';
    END IF;
    RAISE 'the lease is lost' USING ERRCODE = 'ZQ001';
END $$;

-- zmqdr_take returns no row unless the lease is free and still has the epoch that the caller saw.
-- An epoch comes from the clock, so none is given twice even if the database goes back.
CREATE FUNCTION zmqdr_take(of_store text, seen bigint, new_owner text, term interval, adopting boolean)
RETURNS TABLE (held bigint, appends bigint, vault_writes bigint) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE zmqdr_stores s
        SET owner = new_owner, adopted = adopting, expires = clock_timestamp() + term, schema = 2,
            epoch = greatest(epoch + 1, extract(epoch FROM clock_timestamp()) * 1e6)
        WHERE id = of_store AND epoch = seen AND expires <= clock_timestamp()
        RETURNING s.epoch, s.appends INTO held, appends;
    IF FOUND THEN
        -- This waits for a write that is under way, so that the statement after it sees the last append.
        UPDATE zmqdr_fences SET epoch = held WHERE store = of_store;
        UPDATE zmqdr_fences SET writes = greatest(appends, zmqdr_appended(of_store)) WHERE store = of_store AND stream = 'journal'
            RETURNING writes INTO STRICT appends;
        SELECT writes INTO STRICT vault_writes FROM zmqdr_fences WHERE store = of_store AND stream = 'vault';
        RETURN NEXT;
    END IF;
END $$;

CREATE FUNCTION zmqdr_make(new_id text, of_pool text, new_salt bigint, new_owner text, term interval)
RETURNS TABLE (held bigint, appends bigint, vault_writes bigint) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO zmqdr_stores (id, pool, salt) VALUES (new_id, of_pool, new_salt);
    INSERT INTO zmqdr_fences (store, stream) VALUES (new_id, 'journal'), (new_id, 'vault');
    RETURN QUERY SELECT * FROM zmqdr_take(new_id, 0, new_owner, term, false);
END $$;

-- 0.2.0 cannot read what later versions store. It gets every lease through this function, which zmqdr_create calls too.
CREATE OR REPLACE FUNCTION zmqdr_claim(of_store text, seen bigint, new_owner text, term interval, adopting boolean)
RETURNS TABLE (held bigint, appends bigint, vault_writes bigint) LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'the database has been upgraded, so zmqdr 0.2.0 may take no further store; upgrade this gateway';
END $$;
