package differential

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/testenv"
)

// firstGenerated keeps the keys that a database chooses clear of the small ones
// that the test chooses.
const firstGenerated = 100

var serialTables = []string{"specimens", "brands", "products", "reviews", "labels"}

var tableDefinitions = []string{
	`specimens (id {serial}, n bigint, note text,
		i8 smallint, i16 smallint, i32 integer, i64 bigint, u8 smallint, u16 integer, u32 bigint, u64 {unsigned},
		f32 {float}, f64 double precision, amount decimal(12,3), flag boolean, grade char(4), secret text,
		bytes {blob}, moment {time}, day date,
		int_ptr bigint, float_ptr double precision, flag_ptr boolean, text_ptr text, time_ptr {time},
		null_int bigint, null_float double precision, null_flag boolean, null_text text, null_time {time}, null_small smallint,
		sealed {blob}, sealed_ptr {blob}, document {json}, words text, packed {blob},
		home_city text, home_zip integer, work_city text, work_zip integer,
		doubled bigint GENERATED ALWAYS AS (n * 2) STORED, updated_at bigint)`,
	`brands (id {serial}, n bigint, note text, name {exact} UNIQUE)`,
	`products (id {serial}, n bigint, note text, created_at {time}, updated_at {time}, deleted_at {time},
		slug varchar(40) UNIQUE, stars bigint NOT NULL DEFAULT 0, brand_id bigint,
		FOREIGN KEY (brand_id) REFERENCES brands (id) ON DELETE SET NULL ON UPDATE CASCADE)`,
	`reviews (id {serial}, n bigint, note text, product_id bigint,
		FOREIGN KEY (product_id) REFERENCES products (id) ON DELETE CASCADE ON UPDATE CASCADE)`,
	`labels (id {serial}, n bigint, note text)`,
	`product_labels (product_id bigint, label_id bigint, PRIMARY KEY (product_id, label_id),
		FOREIGN KEY (product_id) REFERENCES products (id) ON DELETE CASCADE ON UPDATE CASCADE,
		FOREIGN KEY (label_id) REFERENCES labels (id) ON DELETE CASCADE ON UPDATE CASCADE)`,
	`accounts (login {folded} NOT NULL PRIMARY KEY, n bigint, note text, email {folded} UNIQUE)`,
	`coupons (code {exact} NOT NULL PRIMARY KEY, n bigint, note text, deleted_at {time})`,
	`devices (id {uuid} NOT NULL PRIMARY KEY, n bigint, note text, serial bigint UNIQUE)`,
	`seats (hall integer NOT NULL, place varchar(40) NOT NULL, n bigint, note text, sector varchar(40), ticket varchar(40),
		PRIMARY KEY (hall, place), UNIQUE (sector, ticket))`,
	`slots (id smallint NOT NULL PRIMARY KEY CHECK (id BETWEEN 1 AND 6), n bigint, note text)`,
}

const addStars = "UPDATE products SET stars = stars + COALESCE(NEW.n, 0) WHERE id = NEW.product_id"

// dialect is what differs between the databases' definitions.
type dialect struct {
	types         *strings.Replacer
	before, after []string
	setNextKey    string // takes a table and a number
}

var dialects = map[string]dialect{
	"sqlite": {
		types: strings.NewReplacer("{serial}", "integer PRIMARY KEY AUTOINCREMENT", "{unsigned}", "integer", "{float}", "real",
			"{blob}", "blob", "{time}", "datetime", "{json}", "text", "{exact}", "text", "{folded}", "text COLLATE NOCASE", "{uuid}", "text"),
		after:      []string{"CREATE TRIGGER add_stars AFTER INSERT ON reviews BEGIN " + addStars + "; END"},
		setNextKey: "INSERT INTO sqlite_sequence VALUES ('%s', %d - 1)",
	},
	"postgres": {
		types: strings.NewReplacer("{serial}", "bigserial PRIMARY KEY", "{unsigned}", "bigint", "{float}", "real",
			"{blob}", "bytea", "{time}", "timestamptz", "{json}", "jsonb", "{exact}", "text", "{folded}", "citext", "{uuid}", "uuid"),
		before: []string{"CREATE EXTENSION citext", createParcels},
		after: []string{
			"CREATE FUNCTION add_stars() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN " + addStars + "; RETURN NULL; END $$",
			"CREATE TRIGGER add_stars AFTER INSERT ON reviews FOR EACH ROW EXECUTE FUNCTION add_stars()",
		},
		setNextKey: "ALTER SEQUENCE %s_id_seq RESTART WITH %d",
	},
	"mariadb": {
		types: strings.NewReplacer("{serial}", "bigint AUTO_INCREMENT PRIMARY KEY", "{unsigned}", "bigint unsigned", "{float}", "float",
			"{blob}", "blob", "{time}", "datetime(6)", "{json}", "json", "{exact}", "varchar(40) COLLATE utf8mb4_bin",
			"{folded}", "varchar(40) COLLATE utf8mb4_general_ci", "{uuid}", "uuid"),
		after:      []string{"CREATE TRIGGER add_stars AFTER INSERT ON reviews FOR EACH ROW " + addStars},
		setNextKey: "ALTER TABLE %s AUTO_INCREMENT = %d",
	},
}

func createTables(t *testing.T, db *gorm.DB, kind string) {
	t.Helper()
	d := dialects[kind]
	statements := slices.Clone(d.before)
	for _, definition := range tableDefinitions {
		if testenv.IsMySQL(db) {
			definition = strings.Replace(definition, "{uuid}", "char(36)", 1)
		}
		statements = append(statements, "CREATE TABLE "+d.types.Replace(definition))
	}
	for _, table := range serialTables {
		statements = append(statements, fmt.Sprintf(d.setNextKey, table, firstGenerated))
	}
	testenv.Execute(t, db, append(statements, d.after...)...)
}
