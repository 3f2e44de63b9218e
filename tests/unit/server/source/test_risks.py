"""In each sample, a line that ends in `=> kind: detail` must give that risk, and no other may."""

import random

import pytest

from previewer.server.source.migrations.risks import MAX_BYTES, MAX_DETAIL, read_migration

SAME = "is redefined, perhaps with the same type"
SAMPLES = {
    "postgres.sql": """
-- DROP TABLE commented; it's `fine`
INSERT INTO notes VALUES ('; DROP TABLE quoted;', '\\');
CREATE TABLE a (id int REFERENCES b (id) ON DELETE CASCADE ON UPDATE SET NULL);
this is not ( sql;
DROP TABLE IF EXISTS "Old", public.older CASCADE; => drop: table Old & drop: table public.older
DROP INDEX i;
drop type mood; => drop: type mood
ALTER TABLE ONLY orders
  ADD COLUMN price numeric(10, 2),
  DROP COLUMN IF EXISTS total, => drop: column orders.total
  DROP key, => drop: column orders.key
  DROP CONSTRAINT c,
  ALTER COLUMN note DROP NOT NULL,
  ALTER type SET DEFAULT 1,
  ALTER COLUMN id SET DATA TYPE bigint; => type change: column orders.id
ALTER TABLE orders RENAME COLUMN a TO b; => rename: column orders.a to b
ALTER TABLE orders DROP delimiter; => drop: column orders.delimiter
ALTER TABLE orders RENAME CONSTRAINT a TO b;
ALTER TABLE orders RENAME TO sales; => rename: table orders to sales
ALTER TYPE mood RENAME VALUE 'a' TO 'b'; => rename: value a of type mood to b
TRUNCATE TABLE carts; => truncation: table carts
GRANT UPDATE, DELETE, TRUNCATE ON carts TO app;
WITH gone AS (
  DELETE FROM carts RETURNING id => data rewrite: deletes rows of carts
) SELECT 1;
CREATE FUNCTION f() RETURNS void AS $$ BEGIN DELETE FROM later; END $$ LANGUAGE plpgsql;
DO $body$ BEGIN
  IF EXISTS (SELECT 1) THEN
    UPDATE orders SET total = 0; => data rewrite: updates rows of orders
  END IF;
END $body$;
""",
    "mysql.sql": f"""
# it's a comment; DROP TABLE commented;
INSERT INTO notes VALUES ('it\\'s; DROP TABLE quoted;');
ALTER TABLE `orders` DROP PRIMARY KEY, DROP FOREIGN KEY f, DROP INDEX i,
  MODIFY total bigint, => type change: column orders.total {SAME}
  CHANGE COLUMN a b int; => rename: column orders.a to b
DELIMITER $$
CREATE PROCEDURE p() BEGIN SELECT 1; DELETE FROM later; END$$
DELIMITER ;
RENAME TABLE a TO b; => rename: table a to b
""",
    "sqlite.sql": """
CREATE TRIGGER t AFTER UPDATE ON a BEGIN
  UPDATE b SET n = CASE WHEN 1 THEN 2 END;
  DELETE FROM later;
END;
DROP TABLE `a`;--> statement-breakpoint => drop: table a
ALTER TABLE [b] DROP COLUMN [c]; => drop: column b.c
SELECT 'never closed
""",
    "dbmate.sql": """
-- migrate:up
DROP TABLE a; => drop: table a
-- migrate:down
DROP TABLE b;
""",
    "goose.sql": """
-- +goose Down
DROP TABLE b;
-- +goose Up
DROP TABLE a; => drop: table a
""",
    "django.py": f'''
CLEAN = """\\
    SELECT 1;
    DELETE FROM carts; => data rewrite: deletes rows of carts
"""
def fill(apps, editor):
    editor.execute(f"TRUNCATE {{name}}") => truncation: table …
def unfill(apps, editor):
    editor.execute("DROP TABLE backward")
class Migration(migrations.Migration):
    operations = [
        migrations.RemoveField(model_name="order", name="total"), => drop: field order.total
        migrations.RenameModel("Order", "Sale"), => rename: model Order to Sale
        migrations.AlterField("sale", "id", f), => type change: field sale.id {SAME}
        migrations.RunSQL(CLEAN, "DROP TABLE backward"),
        migrations.RunSQL(sql=[("SELECT %s", ["DROP TABLE a"])], reverse_sql="DROP TABLE b"),
        migrations.RunPython(fill, unfill), => data rewrite: runs fill, which may change any row
        migrations.RunPython(migrations.RunPython.noop, reverse_code=unfill),
        migrations.SeparateDatabaseAndState(state_operations=[migrations.DeleteModel("A")]),
    ]
''',
    "alembic.py": """
def tidy():
    op.drop_table("old") => drop: table old
def upgrade():
    tidy()
    op.drop_index("i")
    op.alter_column("a", "b", existing_type=sa.Text(), nullable=True)
    op.alter_column("a", "b", new_column_name="c") => rename: column a.b to c
    with op.batch_alter_table("orders") as batch:
        batch.drop_column("total") => drop: column orders.total
        batch.alter_column("id", type_=sa.BigInteger()) => type change: column orders.id
    op.execute(sa.text("UPDATE a SET b = :b")) => data rewrite: updates rows of a
    op.execute(carts.delete().where(x)) => data rewrite: deletes rows of carts
def downgrade():
    op.drop_table("backward")
""",
    "rails.rb": f"""
class Tidy < ActiveRecord::Migration[7.1]
  def self.down
    drop_table :backward
    undo
  end
  def up
    # drop_table :commented, it's fine
    say "drop_table :quoted".gsub(/'/, "")
    safety_assured {{ remove_column :orders, :total, :integer }} => drop: column orders.total
    remove_index :orders, :total
    change_table :carts do |t|
      t.rename :a, :b => rename: column carts.a to b
      t.change :id, :bigint => type change: column carts.id {SAME}
    end
    reversible do |dir|
      dir.down {{ execute "DROP TABLE backward" }}
      dir.down do
        drop_table :backward
      end
      dir.up {{ Order.where(a: 1).update_all(a: 2) }} => data rewrite: updates rows
    end
    execute(<<~SQL.squish)
      -- it's SQL
      DELETE FROM #{{name}} => data rewrite: deletes rows of …
    SQL
    drop_table "old" => drop: table old
  end
  def undo
    drop_table :backward
  end
end
""",
    "knex.ts": f"""
exports.down = (knex) =>
  knex.schema.dropTable('backward');
export async function up(knex: Knex): Promise<void> {{
  /* knex.schema.dropTable('commented') */
  await knex.schema.alterTable('orders', (table) => {{
    table.dropColumn('total') => drop: column orders.total
    table.string('note', 9).defaultTo('x').alter() => type change: column orders.note {SAME}
    table.dropIndex('i');
  }});
  await knex('carts').truncate(); => truncation: table carts
  await knex.raw(`
    DROP TABLE \\`old\\` => drop: table old
  `);
}}
""",
    "sequelize.js": """
module.exports = {
  async down(q) { await q.dropTable('backward'); },
  up: async (q) => {
    await q.renameColumn('orders', 'a', 'b'); => rename: column orders.a to b
  },
};
""",
    "laravel.php": f"""<?php
return new class extends Migration {{
    public function down(): void
    {{
        Schema::dropIfExists('backward');
    }}
    public function up(): void
    {{
        Schema::table('orders', function (Blueprint $table) {{
            $table->dropColumn(['a', 'b']); => drop: column orders.a, b
            $table->text('note')->change(); => type change: column orders.note {SAME}
            $table->dropForeign(['c']);
        }});
        Schema::rename('a', 'b'); => rename: table a to b
        $sql = <<<'SQL'
            TRUNCATE carts => truncation: table carts
            SQL;
        DB::statement($sql);
    }}
}};
""",
    "ecto.exs": f'''
defmodule Shop.Tidy do
  def down, do: drop(table(:backward))
  def up do
    drop index(:orders, [:total])
    drop table("old") => drop: table old
    rename table(:a), to: table(:b) => rename: table a to b
    rename table(:a), :b, to: :c => rename: column a.b to c
    alter table(:orders) do
      remove :total => drop: column orders.total
      modify :id, :bigint => type change: column orders.id {SAME}
    end
    execute "CREATE TABLE a (b int)", "DROP TABLE backward"
    execute """
    ALTER TABLE a #{{on_cluster}} DROP COLUMN b; => drop: column a.b
    UPDATE a SET b = 1 => data rewrite: updates rows of a
    """
  end
end
''',
}
KINDS = ("drop:", "rename:", "type change:", "truncation:", "data rewrite:")


def sample(name):
    lines, expected = [], []
    for number, line in enumerate(SAMPLES[name].split("\n"), 1):
        code, _, risks = line.rpartition(" => ")
        if risks.startswith(KINDS):
            expected += [(number, risk) for risk in risks.split(" & ")]
        lines.append(code if risks.startswith(KINDS) else line)
    return "\n".join(lines).encode(), expected


def listed(path, content):
    return [
        (risk.line, f"{risk.kind}: {risk.detail}") for risk in read_migration(path, content).risks
    ]


@pytest.mark.parametrize("name", SAMPLES)
def test_forward_operations_are_listed_with_their_lines(name):
    content, expected = sample(name)
    assert listed(name, content) == expected


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_saved_on_windows_gives_the_same_list(name):
    content, expected = sample(name)
    assert listed(name.upper(), b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n")) == expected


def test_bytes_that_are_not_utf8_hide_nothing():
    assert listed("a.sql", b"-- caf\xe9\nDROP TABLE a") == [(2, "drop: table a")]


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_files_give_only_lines_that_exist(name):
    chance = random.Random(name)
    for _ in range(40):
        content = bytearray(sample(name)[0])
        for _ in range(5):
            content[chance.randrange(len(content))] = chance.choice(b"\"'`(){}$\\\n\0\xff;#")
        lines = range(1, content.count(b"\n") + 2)
        assert all(risk.line in lines for risk in read_migration(name, bytes(content)).risks)


@pytest.mark.parametrize("name", ["a.sql", "a.py", "a.rb", "a.js", "a.php", "a.exs", "a.xml"])
def test_deep_nesting_is_no_error(name):
    assert read_migration(name, b"(" * 10_000 + b")" * 10_000).risks == []


def test_a_file_over_the_limit_is_not_read():
    assert listed("a.sql", b"DROP TABLE a;".ljust(MAX_BYTES)) == [(1, "drop: table a")]
    assert listed("a.sql", b"DROP TABLE a;".ljust(MAX_BYTES + 1)) == []


def test_a_detail_is_one_short_line():
    [risk] = read_migration("a.sql", b'DROP TABLE "a\n' + b"b" * 500 + b'"').risks
    assert risk.detail == "table a " + "b" * (MAX_DETAIL - 9) + "…"
