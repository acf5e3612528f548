-- Views and macros over all versions. Each version's own views select from these.

CREATE VIEW version_protein AS
SELECT m.split, v.release, m.accession, m.labels, m.cluster, p.sequence_digest
FROM main.member m
JOIN main.split v ON v.name = m.split
JOIN main.protein p ON p.release = v.release AND p.accession = m.accession;

CREATE VIEW placement AS
SELECT a.split, a.fold, a.partition, a.accession, p.labels, p.cluster, s.residues AS sequence,
       a.reason
FROM main.assignment a
JOIN main.version_protein p USING (split, accession)
JOIN main.sequence s ON s.digest = p.sequence_digest;

CREATE VIEW coding_placement AS
SELECT a.split, a.fold, a.partition, a.accession, a.coding_id, p.labels, p.cluster, c.status,
       s.residues AS sequence, a.reason
FROM main.coding_assignment a
JOIN main.version_protein p USING (split, accession)
JOIN main.coding_sequence c
  ON c.release = p.release AND c.accession = a.accession AND c.coding_id = a.coding_id
JOIN main.sequence s ON s.digest = c.sequence_digest;

CREATE VIEW protein_label AS
SELECT split, accession, cluster, unnest(labels) AS label FROM main.member;

CREATE VIEW label_diversity AS
SELECT split, label, count(*) AS proteins, count(DISTINCT cluster) AS clusters,
       count(DISTINCT cluster) >= 2 AS testable
FROM main.protein_label
GROUP BY split, label;

CREATE VIEW partition_diversity AS
SELECT split, fold, partition, count(*) AS proteins, count(DISTINCT cluster) AS clusters
FROM main.assignment JOIN main.member USING (split, accession)
GROUP BY split, fold, partition;

-- A version's full name, from that or from its recipe's.
CREATE MACRO version_named(wanted) AS coalesce(
    (SELECT arg_max(named.name, listed.position)
     FROM main.split named JOIN main.release listed ON listed.name = named.release
     WHERE wanted IN (named.name, named.recipe)),
    error('there is no version ' || wanted));

-- A version's proteins that an earlier release had under no accession and with no such sequence.
CREATE MACRO absent_from(version_name, earlier_release) AS TABLE
SELECT p.accession, p.labels, p.cluster, s.residues AS sequence
FROM main.version_protein p
JOIN main.sequence s ON s.digest = p.sequence_digest
WHERE p.split = version_name
  AND NOT EXISTS (
    FROM main.protein o WHERE o.release = earlier_release AND o.accession = p.accession)
  AND NOT EXISTS (
    FROM main.protein o WHERE o.release = earlier_release AND o.sequence_digest = p.sequence_digest)
  AND NOT EXISTS (
    FROM main.secondary_accession x JOIN main.protein o ON o.accession = x.secondary
    WHERE x.release = p.release AND x.accession = p.accession AND o.release = earlier_release);

CREATE MACRO new_since(version_name, earlier_release) AS TABLE
FROM main.absent_from(main.version_named(version_name), coalesce(
    (SELECT known.name FROM main.release known WHERE known.name = earlier_release),
    error('there is no release ' || earlier_release)));

CREATE VIEW new_proteins AS
SELECT v.name AS split, n.*
FROM main.split v
JOIN main.release r ON r.name = v.release, main.absent_from(v.name, r.previous) n
WHERE r.previous IS NOT NULL;

CREATE MACRO diff(a, b) AS TABLE
WITH pair AS (
    SELECT main.version_named(a) AS old, main.version_named(b) AS new
), meaning AS (
    SELECT l.split, l.accession,
           list_sort(list(DISTINCT coalesce(e.renumbered_to, l.label))) AS current_labels
    FROM main.protein_label l LEFT JOIN main.ec_label e ON e.ec = l.label
    WHERE l.split IN (SELECT old FROM pair UNION SELECT new FROM pair)
    GROUP BY l.split, l.accession
), sides AS (
    SELECT p.*, array_to_string(p.labels, ';') AS written, m.current_labels
    FROM main.version_protein p LEFT JOIN meaning m USING (split, accession)
    WHERE p.split IN (SELECT old FROM pair UNION SELECT new FROM pair)
),
old AS (FROM sides WHERE split = (SELECT old FROM pair)),
new AS (FROM sides WHERE split = (SELECT new FROM pair)),
was AS (FROM main.assignment WHERE split = (SELECT old FROM pair)),
now AS (FROM main.assignment WHERE split = (SELECT new FROM pair)),
trained AS (FROM was WHERE partition = 'train'),
heirs AS (
    SELECT x.secondary AS accession, count(*) AS entries,
           string_agg(x.accession, ';' ORDER BY x.accession) AS names
    FROM main.secondary_accession x JOIN new USING (release, accession)
    GROUP BY x.secondary
)
SELECT 'added' AS change, accession, NULL::INTEGER AS fold, NULL::VARCHAR AS "before",
       written AS "after", NULL::VARCHAR AS reason
FROM new ANTI JOIN old USING (accession)
UNION ALL
SELECT 'removed', accession, NULL, written, names,
       CASE WHEN entries = 1 THEN 'merged' WHEN entries > 1 THEN 'demerged' END
FROM old ANTI JOIN new USING (accession) LEFT JOIN heirs USING (accession)
UNION ALL
SELECT if(old.current_labels = new.current_labels, 'renumbered', 'relabelled'), accession, NULL,
       old.written, new.written, NULL
FROM old JOIN new USING (accession)
WHERE old.written IS DISTINCT FROM new.written
UNION ALL
SELECT 'sequence_changed', accession, NULL, s.residues, t.residues, NULL
FROM old JOIN new USING (accession)
JOIN main.sequence s ON s.digest = old.sequence_digest
JOIN main.sequence t ON t.digest = new.sequence_digest
WHERE old.sequence_digest != new.sequence_digest
UNION ALL
SELECT 'moved', accession, fold, was.partition, now.partition,
       coalesce(now.reason, 'split separately')
FROM was JOIN now USING (fold, accession)
WHERE was.partition != now.partition
UNION ALL
SELECT 'contaminated', accession, fold, NULL, partition, NULL
FROM now JOIN new USING (accession)
WHERE partition NOT IN ('train', 'excluded') AND (
    (fold, sequence_digest) IN (SELECT (fold, sequence_digest) FROM trained JOIN old USING (accession))
    OR (fold, cluster) IN (SELECT (fold, cluster) FROM trained JOIN new USING (accession))
    OR (fold, cluster) IN (
        SELECT (fold, cluster) FROM new JOIN main.secondary_accession x USING (release, accession)
        JOIN trained ON trained.accession = x.secondary));
