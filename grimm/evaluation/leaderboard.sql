-- Results count for a version by digest, so those of rows that have changed since drop out.
-- Only results on the same folds, from the same training version, are ranked together.
CREATE VIEW leaderboard AS
WITH result AS (
    SELECT digest, model, trained_on, folds, partition, pairs, missing, clusters,
           max(value) FILTER (metric = 'weighted_f1') AS weighted_f1,
           max(low) FILTER (metric = 'weighted_f1') AS low,
           max(high) FILTER (metric = 'weighted_f1') AS high,
           max(value) FILTER (metric = 'micro_f1') AS micro_f1,
           max(value) FILTER (metric = 'macro_f1') AS macro_f1,
           max(value) FILTER (metric = 'accuracy') AS accuracy,
           max(value) FILTER (metric = 'novelty_auroc') AS novelty_auroc,
           max(value) FILTER (metric = 'curve_area') AS curve_area
    FROM main.score
    GROUP BY ALL
)
SELECT v.name AS version, v.identity, r.partition,
       rank() OVER (
           PARTITION BY v.name, r.partition, r.folds, r.trained_on ORDER BY r.weighted_f1 DESC
       ) AS rank,
       r.model, r.weighted_f1, r.low, r.high, r.micro_f1, r.macro_f1, r.accuracy, r.novelty_auroc,
       r.curve_area, r.pairs, r.missing, r.clusters, r.folds,
       if(r.trained_on = r.digest, v.name, coalesce(
           (SELECT min(t.name) FROM main.split t WHERE t.digest = r.trained_on), r.trained_on
       )) AS trained_on
FROM result r JOIN main.split v USING (digest)
ORDER BY version, r.partition, r.folds, r.trained_on, rank, r.model;
