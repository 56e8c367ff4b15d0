package store

// The schemas that the first release made.
var (
	FirstFormat         = migrations[0]
	FirstPostgresFormat = postgresMigrations[0]
)

// SecondFormat is the migration from the first.
var SecondFormat = migrations[1]
