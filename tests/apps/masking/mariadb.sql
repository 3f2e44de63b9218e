-- Every value that must not leave has the word PLANTED in it.
CREATE TABLE people (
    id int AUTO_INCREMENT PRIMARY KEY, email varchar(30) NOT NULL UNIQUE, name text CHARACTER SET latin1,
    phone varchar(15) UNIQUE, born date, password text, notes text, profile json, photo blob,
    plan enum('free', 'paid') DEFAULT 'free', age int CHECK (age >= 18), shout text AS (upper(name)) STORED
);
INSERT INTO people (email, name, phone, born, password, notes, profile, photo, age)
SELECT concat('PLANTED', seq, '@real.test'), nullif(concat('PLANTED ', seq % 50), 'PLANTED 0'),
    concat('+44 20 ', 79460000 + seq), '1980-01-01' + INTERVAL seq DAY, '$2a$12$PLANTED',
    'PLANTED\ttab\nline \\ é',
    json_object('theme', 'dark\\\n', 'contact', json_object('mail', concat('PLANTED', seq, '@real.test')),
        'PLANTED key', 1),
    'PLANTED', 18 + seq % 60
FROM seq_1_to_200;
CREATE TABLE Orders (
    id bigint AUTO_INCREMENT PRIMARY KEY, buyer varchar(90) REFERENCES people (email), item text, year int
);
INSERT INTO Orders (buyer, item, year) SELECT email, 'it''s\ta \\N\n', 2010 + id % 20 FROM people;
CREATE TABLE sessions (id varchar(40) PRIMARY KEY, person int REFERENCES people (id));
INSERT INTO sessions VALUES ('PLANTED', 1);
CREATE VIEW names AS SELECT name FROM people;
CREATE TRIGGER closed BEFORE INSERT ON Orders FOR EACH ROW SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'closed';
