-- The definition of contamination. The catalog stores it; `grimm diff` and `evaluate` run it.

CREATE MACRO partition_in(partitions, fold) AS
['train', 'validation', 'test1', 'test2', 'test', 'excluded', 'validation2', 'mixed']
    [ascii(partitions[fold]) - 47];

-- A number with one bit per fold, from the lowest: those in which the partition is one of `names`.
CREATE MACRO folds_in(partitions, names) AS (
    SELECT coalesce(bit_or(1::HUGEINT << (fold - 1)), 0)
    FROM (SELECT unnest(generate_series(1, length(partitions))) AS fold)
    WHERE list_contains(names, main.partition_in(partitions, fold)));

-- What `b` holds out although `a` trained on its sequence, or on a member of its cluster under
-- that member's accession or a former one. An import also trained on its dropped and renamed
-- train rows, and their relatives count as trained on. Both partitions for tuning, `validation`
-- and `validation2`, are held out: they can be contaminated, and contaminate nothing. Of a row with
-- several members, each one that must be new counts, with all that are in its cluster. A `mixed`
-- row is contaminated only if none of them is new.
CREATE MACRO contaminated(a, b) AS TABLE
WITH patterns AS (
    SELECT partitions, main.folds_in(partitions, ['train']) AS trained,
           main.folds_in(partitions, ['validation', 'validation2', 'test1', 'test2', 'test'])
               AS held_out,
           main.folds_in(partitions, ['mixed']) AS mixed
    FROM (SELECT DISTINCT partitions FROM main.member WHERE split IN (a, b))
), was AS (
    SELECT accession, canonical_id, trained FROM main.member JOIN patterns USING (partitions)
    WHERE split = a
    UNION ALL
    SELECT accession, canonical_id, 1::HUGEINT << (fold - 1) FROM main.unlisted_train
    WHERE split = a
    UNION ALL
    SELECT accession, NULL, 1::HUGEINT << (fold - 1) FROM main.related_to_dropped
    WHERE split = a
), names AS (
    SELECT accession, cluster FROM main.member WHERE split = b
    UNION ALL
    SELECT secondary, cluster FROM main.former_accession JOIN main.member USING (split, accession)
    WHERE split = b
), by_cluster AS (
    SELECT cluster, bit_or(trained) AS folds FROM was JOIN names USING (accession) GROUP BY cluster
), by_member AS (
    SELECT cluster, bit_or(1::HUGEINT << (fold - 1)) AS folds
    FROM (SELECT DISTINCT member_id, cluster FROM main.new_member WHERE split = b)
    JOIN (FROM main.trained_member WHERE split = a) USING (member_id)
    GROUP BY cluster
), by_members AS (
    SELECT accession, bit_or(coalesce(folds, 0)) AS of_any, bit_and(coalesce(folds, 0)) AS of_all
    FROM main.new_member LEFT JOIN by_member USING (cluster) WHERE split = b
    GROUP BY accession
), by_sequence AS (
    SELECT canonical_id, bit_or(trained) AS folds FROM was GROUP BY canonical_id
), seen AS (
    SELECT accession, partitions,
           ((held_out | mixed) & (coalesce(by_cluster.folds, 0) | coalesce(by_sequence.folds, 0)))
           | (held_out & coalesce(of_any, 0)) | (mixed & coalesce(of_all, 0)) AS folds
    FROM main.member
    JOIN patterns USING (partitions)
    LEFT JOIN by_cluster USING (cluster)
    LEFT JOIN by_members USING (accession)
    LEFT JOIN by_sequence USING (canonical_id)
    WHERE split = b AND (held_out | mixed) != 0
)
SELECT fold, accession, main.partition_in(partitions, fold) AS partition
FROM (
    SELECT *, unnest(generate_series(1, length(partitions)))::INTEGER AS fold
    FROM seen WHERE folds != 0
)
WHERE (folds >> (fold - 1)) & 1 = 1;
