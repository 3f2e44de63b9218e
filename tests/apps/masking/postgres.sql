-- Every value that must not leave has the word PLANTED in it.
CREATE EXTENSION citext;
CREATE EXTENSION postgres_fdw;
CREATE SERVER crm FOREIGN DATA WRAPPER postgres_fdw;
CREATE USER MAPPING FOR PUBLIC SERVER crm OPTIONS (password 'PLANTED');
CREATE DOMAIN short AS varchar(30) NOT NULL;
CREATE TYPE plan AS ENUM ('free', 'paid');
CREATE TABLE people (
    id serial PRIMARY KEY, email short UNIQUE, name text, phone varchar(15) UNIQUE, born date,
    password text, notes text, profile jsonb, photo bytea, plan plan DEFAULT 'free',
    age int CHECK (age >= 18), shout text GENERATED ALWAYS AS (upper(name)) STORED
);
INSERT INTO people (email, name, phone, born, password, notes, profile, photo, age)
SELECT 'PLANTED' || i || '@real.test', nullif('PLANTED ' || i % 50, 'PLANTED 0'), '+44 20 ' || 79460000 + i,
    date '1980-01-01' + i, '$2a$12$PLANTED', E'PLANTED\ttab\nline \\ é',
    jsonb_build_object('theme', E'dark\\\n', 'contact', jsonb_build_object('mail', 'PLANTED' || i || '@real.test'),
        'PLANTED key', 1),
    'PLANTED', 18 + i % 60
FROM generate_series(1, 200) AS i;
CREATE SCHEMA shop;
CREATE TABLE shop."Orders" (
    id bigint GENERATED ALWAYS AS IDENTITY, buyer text REFERENCES people (email), item text, year int
) PARTITION BY RANGE (year);
CREATE TABLE shop.old PARTITION OF shop."Orders" FOR VALUES FROM (0) TO (2020);
CREATE TABLE shop.new PARTITION OF shop."Orders" DEFAULT;
INSERT INTO shop."Orders" (buyer, item, year) SELECT email, E'it''s\ta \\N\n', 2010 + id % 20 FROM people;
CREATE TABLE sessions (id text PRIMARY KEY, person int REFERENCES people);
INSERT INTO sessions VALUES ('PLANTED', 1);
CREATE MATERIALIZED VIEW names AS SELECT name FROM people;
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'closed'; END $$;
CREATE TRIGGER closed BEFORE INSERT ON shop."Orders" FOR EACH ROW EXECUTE FUNCTION refuse();
SELECT lo_from_bytea(0, 'PLANTED');
