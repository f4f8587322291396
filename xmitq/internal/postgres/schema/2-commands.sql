-- An operator's command, on its way to the holder of one store and back. commands.go has the rules.
-- The table is unlogged, so a crash or a failover empties it, and cannot bring back as new a command that has run.
CREATE UNLOGGED TABLE zmqdr_commands (
    id      text PRIMARY KEY,
    store   text NOT NULL,
    epoch   bigint NOT NULL,           -- of the one lease under which it may run
    request bytea NOT NULL,
    expires timestamptz NOT NULL,      -- its caller moves this on for as long as it waits
    beats   bigint NOT NULL DEFAULT 0, -- 1 once the holder has taken it, and more for as long as that works on it
    answer  bytea
);
