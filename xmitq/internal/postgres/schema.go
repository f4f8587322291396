package postgres

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// Each version of the schema is the files whose names start with its number, in the order of their
// names. A file that has been released never changes.
//
//go:embed schema/*.sql
var schema embed.FS

const schemaVersion = 2

// prepare checks the schema's version. If mayChange is set, it first makes or upgrades the schema.
func (d *database) prepare(ctx context.Context, mayChange bool) error {
	version, err := d.version(ctx)
	if err == nil && version < schemaVersion && mayChange {
		failure := d.upgrade(ctx, version)
		version, err = d.version(ctx)
		if err == nil && version < schemaVersion { // or else another gateway was first
			return failure
		}
	}
	switch {
	case errors.Is(err, seam.ErrAway) && (errors.Is(err, errNoFsync) || errors.Is(err, errPooler) || codeOf(err) != "" && !isPassing(err)):
		return d.trouble.Load().cause // a refused login, say, which waiting will not mend
	case err != nil:
		return err
	case version == 0:
		return errors.New("the database holds no store of zmqdr's; check its name and the search_path")
	case version < schemaVersion:
		return fmt.Errorf("the database has schema %d and this command needs %d; use the zmqdr that its gateways run, or upgrade it with zmqdr serve", version, schemaVersion)
	case version > schemaVersion:
		return fmt.Errorf("the database has schema %d and this version reads up to %d; use a newer zmqdr", version, schemaVersion)
	}
	return nil
}

// version is 0 if there are no tables.
func (d *database) version(ctx context.Context) (version int, err error) {
	const undefinedTable = "42P01"
	err = d.try(ctx, func(ctx context.Context, c *pgx.Conn) error {
		return c.QueryRow(ctx, "SELECT version FROM zmqdr_schema").Scan(&version)
	})
	if codeOf(err) == undefinedTable {
		return 0, d.refuseHiddenTables(ctx)
	}
	return version, err
}

// upgrade runs every later version's files in one transaction. If another gateway has done so
// meanwhile, it fails on something that exists, and changes nothing.
//
// Running gateways queue behind its wait for a table's lock, so it soon gives that up.
func (d *database) upgrade(ctx context.Context, from int) error {
	const lock = 0x7A6D716472 // "zmqdr"
	script := []string{fmt.Sprintf("SELECT pg_advisory_xact_lock(%d); SET LOCAL lock_timeout = '100ms';", lock)}
	for version := from + 1; version <= schemaVersion; version++ {
		names, _ := fs.Glob(schema, fmt.Sprintf("schema/%d*", version)) // the pattern is valid
		for _, name := range names {
			sql, _ := schema.ReadFile(name) // it is embedded
			script = append(script, string(sql))
		}
	}
	script = append(script, fmt.Sprintf("UPDATE zmqdr_schema SET version = %d", schemaVersion))
	err := d.try(ctx, exec(strings.Join(script, "\n")))
	switch {
	case err == nil:
		return nil
	case from == 0:
		return fmt.Errorf("create zmqdr's tables, for which the user needs CREATE on a schema in its search_path: %w", err)
	}
	return fmt.Errorf("upgrade zmqdr's tables, which the user must own, and no backup may be reading: %w", err)
}

// refuseHiddenTables fails if the tables are in a schema that this login does not see, since a second
// set would be an empty pool. A URL whose search_path is the current schema asks for just that.
func (d *database) refuseHiddenTables(ctx context.Context) error {
	var hidden []struct{ Schema string }
	err := d.try(ctx, rowsInto(&hidden, `
		SELECT relnamespace::regnamespace::text FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
		WHERE relname = 'zmqdr_schema' AND nspname <> ALL (current_schemas(false)) AND current_schema() IS DISTINCT FROM $1`,
		d.hosts.configs[0].RuntimeParams["search_path"]))
	if len(hidden) > 0 {
		return fmt.Errorf("zmqdr's tables are in the schema %s, which is not on this user's search_path, or lacks its USAGE; "+
			"mend that, or for separate tables add search_path=ANOTHER_SCHEMA to the URL", hidden[0].Schema)
	}
	return err
}
