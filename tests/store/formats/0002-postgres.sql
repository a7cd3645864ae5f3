CREATE FUNCTION public.mlexp_median(double precision[]) RETURNS double precision
    LANGUAGE sql IMMUTABLE
    AS $_$SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY x) FROM unnest($1) x$_$;
CREATE AGGREGATE public.median(double precision) (
    SFUNC = array_append,
    STYPE = double precision[],
    FINALFUNC = public.mlexp_median
);
CREATE TABLE public.mlexp_algorithm (
    id integer NOT NULL,
    name text NOT NULL,
    estimator text NOT NULL,
    parameters text NOT NULL,
    ingredients text NOT NULL,
    sql_parameters text,
    description text
);
CREATE TABLE public.mlexp_key (
    id integer NOT NULL,
    key text NOT NULL
);
CREATE VIEW public.algorithms AS
 SELECT a.id AS algorithm_id,
    a.name,
    a.estimator,
    k.key,
    (a.sql_parameters)::jsonb AS parameters,
    a.description
   FROM (public.mlexp_algorithm a
     JOIN public.mlexp_key k ON ((k.id = a.id)));
CREATE TABLE public.mlexp_experiment (
    id integer NOT NULL,
    algorithm_id integer NOT NULL,
    dataset_id integer,
    seed bigint NOT NULL,
    algorithm text NOT NULL,
    dataset text NOT NULL,
    factors text NOT NULL,
    ingredients text NOT NULL
);
CREATE TABLE public.mlexp_fold (
    experiment_id integer NOT NULL,
    split_id bigint NOT NULL,
    inputs_id bigint NOT NULL,
    run_key_id integer NOT NULL,
    split text NOT NULL,
    indices text NOT NULL,
    repeat bigint NOT NULL,
    fold bigint NOT NULL,
    n_train bigint NOT NULL,
    n_test bigint NOT NULL,
    fit_time double precision,
    fit_cpu_time double precision,
    predict_time double precision,
    tp bigint,
    fp bigint,
    tn bigint,
    fn bigint,
    inputs text NOT NULL,
    warnings text NOT NULL,
    kinds text NOT NULL,
    predictions bytea
);
CREATE TABLE public.mlexp_metric (
    id integer NOT NULL,
    greater_is_better integer NOT NULL,
    name text NOT NULL,
    part text NOT NULL,
    identity text
);
CREATE TABLE public.mlexp_score (
    experiment_id integer NOT NULL,
    split_id bigint NOT NULL,
    inputs_id bigint NOT NULL,
    metric_id integer NOT NULL,
    value double precision
);
CREATE VIEW public.all_scores AS
 SELECT e.algorithm,
    e.dataset,
    f.repeat,
    f.fold,
        CASE m.part
            WHEN 'train'::text THEN ('train_'::text || m.name)
            ELSE m.name
        END AS metric,
    v.value,
        CASE
            WHEN (v.value IS NULL) THEN 1
            ELSE 0
        END AS undefined,
    (e.factors)::jsonb AS factors,
    m.greater_is_better,
    e.seed,
    e.algorithm_id,
    e.dataset_id,
    e.id AS experiment_id,
    v.split_id,
    v.inputs_id,
    m.identity AS metric_identity
   FROM (((public.mlexp_experiment e
     CROSS JOIN public.mlexp_score v)
     CROSS JOIN public.mlexp_metric m)
     CROSS JOIN public.mlexp_fold f)
  WHERE ((v.experiment_id = e.id) AND (m.id = v.metric_id) AND (f.experiment_id = v.experiment_id) AND (f.split_id = v.split_id) AND (f.inputs_id = v.inputs_id));
CREATE TABLE public.mlexp_claim (
    run_id integer NOT NULL,
    entry bigint NOT NULL,
    test text,
    claim text NOT NULL,
    status text NOT NULL,
    estimate double precision,
    low double precision,
    high double precision,
    p_value double precision,
    method text NOT NULL,
    metric text NOT NULL,
    marks text NOT NULL,
    text text NOT NULL,
    record text NOT NULL
);
CREATE VIEW public.claims AS
 SELECT mlexp_claim.run_id,
    mlexp_claim.test,
    mlexp_claim.claim,
    mlexp_claim.status,
    mlexp_claim.estimate,
    mlexp_claim.p_value,
    mlexp_claim.low,
    mlexp_claim.high,
    mlexp_claim.method,
    mlexp_claim.metric,
    mlexp_claim.marks,
    mlexp_claim.text
   FROM public.mlexp_claim;
CREATE TABLE public.mlexp_dataset (
    id integer NOT NULL,
    name text NOT NULL,
    task text NOT NULL,
    n_rows bigint,
    n_features bigint,
    n_numeric bigint,
    n_nominal bigint,
    n_classes bigint,
    missing_share double precision,
    minority_share double precision,
    class_entropy double precision,
    mean_correlation double precision,
    target_correlation double precision,
    landmark_stump double precision,
    landmark_1nn double precision,
    landmark_linear double precision
);
CREATE VIEW public.datasets AS
 SELECT d.id AS dataset_id,
    d.name,
    d.task,
    d.n_rows,
    d.n_features,
    d.n_numeric,
    d.n_nominal,
    d.n_classes,
    d.missing_share,
    d.minority_share,
    d.class_entropy,
    d.mean_correlation,
    d.target_correlation,
    d.landmark_stump,
    d.landmark_1nn,
    d.landmark_linear,
    k.key
   FROM (public.mlexp_dataset d
     JOIN public.mlexp_key k ON ((k.id = d.id)));
CREATE TABLE public.mlexp_design (
    id integer NOT NULL,
    record text NOT NULL,
    kind text,
    n_splits bigint,
    n_repeats bigint,
    n_rows bigint,
    grouped bigint,
    n_train double precision,
    n_test double precision
);
CREATE VIEW public.designs AS
 SELECT mlexp_design.id AS design_id,
    mlexp_design.kind,
    mlexp_design.n_splits,
    mlexp_design.n_repeats,
    mlexp_design.n_rows,
    mlexp_design.n_train,
    mlexp_design.n_test,
    mlexp_design.grouped
   FROM public.mlexp_design;
CREATE TABLE public.mlexp_factor (
    experiment_id integer NOT NULL,
    name text NOT NULL,
    number double precision,
    text text
);
CREATE VIEW public.factors AS
 SELECT mlexp_factor.experiment_id,
    mlexp_factor.name,
    mlexp_factor.number,
    mlexp_factor.text
   FROM public.mlexp_factor;
CREATE TABLE public.mlexp_failure (
    run_id integer NOT NULL,
    entry bigint NOT NULL,
    experiment_id integer NOT NULL,
    repeat bigint NOT NULL,
    fold bigint NOT NULL,
    split text NOT NULL,
    cause text NOT NULL,
    message text NOT NULL
);
CREATE VIEW public.failures AS
 SELECT f.run_id,
    e.algorithm,
    e.dataset,
    f.repeat,
    f.fold,
    f.cause,
    f.message,
    (e.factors)::jsonb AS factors,
    e.algorithm_id,
    e.dataset_id,
    f.experiment_id
   FROM (public.mlexp_failure f
     LEFT JOIN public.mlexp_experiment e ON ((e.id = f.experiment_id)));
CREATE TABLE public.mlexp_run (
    id integer NOT NULL,
    key_id integer NOT NULL,
    written bigint NOT NULL,
    status text NOT NULL,
    started text NOT NULL,
    finished text,
    seed bigint NOT NULL,
    git_commit text,
    git_dirty integer,
    python text NOT NULL,
    machine text NOT NULL,
    arguments text
);
CREATE VIEW public.folds AS
 SELECT e.algorithm,
    e.dataset,
    f.repeat,
    f.fold,
    f.n_train,
    f.n_test,
    f.fit_time,
    f.fit_cpu_time,
    f.predict_time,
    f.tp,
    f.fp,
    f.tn,
    f.fn,
    (e.factors)::jsonb AS factors,
    e.seed,
    r.id AS fitted_in,
    e.algorithm_id,
    e.dataset_id,
    e.id AS experiment_id,
    f.split_id,
    f.inputs_id,
    ( SELECT t.value
           FROM public.mlexp_score t
          WHERE (((t.experiment_id = f.experiment_id) AND (t.split_id = f.split_id) AND (t.inputs_id = f.inputs_id)) AND (t.metric_id = ( SELECT mlexp_key.id
                   FROM public.mlexp_key
                  WHERE (mlexp_key.key = 'last_step_time'::text))))) AS last_step_time
   FROM ((public.mlexp_experiment e
     CROSS JOIN public.mlexp_fold f)
     LEFT JOIN public.mlexp_run r ON ((r.key_id = f.run_key_id)))
  WHERE (f.experiment_id = e.id);
CREATE TABLE public.mlexp_kept (
    experiment_id integer NOT NULL,
    split_id bigint NOT NULL,
    inputs_id bigint NOT NULL,
    metric_id integer NOT NULL,
    value text NOT NULL
);
CREATE VIEW public.kept AS
 SELECT e.algorithm,
    e.dataset,
    f.repeat,
    f.fold,
    m.name,
    (v.value)::jsonb AS value,
    (e.factors)::jsonb AS factors,
    e.seed,
    e.algorithm_id,
    e.dataset_id,
    e.id AS experiment_id,
    v.split_id,
    v.inputs_id
   FROM (((public.mlexp_kept v
     CROSS JOIN public.mlexp_experiment e)
     CROSS JOIN public.mlexp_metric m)
     CROSS JOIN public.mlexp_fold f)
  WHERE ((v.experiment_id = e.id) AND (m.id = v.metric_id) AND (f.experiment_id = v.experiment_id) AND (f.split_id = v.split_id) AND (f.inputs_id = v.inputs_id));
CREATE TABLE public.mlexp_series (
    id integer NOT NULL,
    run_id integer NOT NULL,
    experiment_id integer NOT NULL,
    metric_id integer NOT NULL,
    label bigint NOT NULL,
    algorithm text NOT NULL,
    dataset text NOT NULL,
    factors text NOT NULL,
    metric text NOT NULL,
    part text NOT NULL,
    greater_is_better integer NOT NULL,
    folds integer NOT NULL,
    undefined integer NOT NULL,
    mean double precision,
    pooled integer,
    support double precision,
    design_id integer
);
CREATE VIEW public.means AS
 SELECT s.run_id,
    s.algorithm,
    s.dataset,
        CASE s.part
            WHEN 'train'::text THEN ('train_'::text || s.metric)
            ELSE s.metric
        END AS metric,
    s.mean,
    s.folds,
    s.undefined,
    (s.factors)::jsonb AS factors,
    s.greater_is_better,
    e.algorithm_id,
    e.dataset_id,
    s.experiment_id,
    s.id AS series_id,
    s.pooled,
    ( SELECT m.identity
           FROM public.mlexp_metric m
          WHERE (m.id = s.metric_id)) AS metric_identity,
    s.design_id,
    ( SELECT (a.sql_parameters)::jsonb AS sql_parameters
           FROM public.mlexp_algorithm a
          WHERE (a.id = e.algorithm_id)) AS parameters
   FROM (public.mlexp_series s
     JOIN public.mlexp_experiment e ON ((e.id = s.experiment_id)));
CREATE TABLE public.mlexp_package (
    run_id integer NOT NULL,
    name text NOT NULL,
    version text NOT NULL
);
CREATE TABLE public.mlexp_parameter (
    algorithm_id integer NOT NULL,
    name text NOT NULL,
    number double precision,
    text text
);
CREATE TABLE public.mlexp_targets (
    id integer NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE public.mlexp_use (
    run_id integer NOT NULL,
    entry bigint NOT NULL,
    series_id integer NOT NULL,
    design_id integer NOT NULL,
    "position" integer NOT NULL,
    test text,
    evaluation text NOT NULL,
    call text NOT NULL,
    origin text NOT NULL,
    error text,
    scores bytea NOT NULL,
    tags text,
    targets text,
    kept text
);
CREATE TABLE public.mlexp_used_score (
    series_id integer NOT NULL,
    repeat bigint NOT NULL,
    fold bigint NOT NULL,
    split_id bigint NOT NULL,
    value double precision
);
CREATE TABLE public.mlexp_version (
    version_num character varying(32) NOT NULL
);
CREATE VIEW public.packages AS
 SELECT mlexp_package.run_id,
    mlexp_package.name,
    mlexp_package.version
   FROM public.mlexp_package;
CREATE VIEW public.parameters AS
 SELECT mlexp_parameter.algorithm_id,
    mlexp_parameter.name,
    mlexp_parameter.number,
    mlexp_parameter.text
   FROM public.mlexp_parameter;
CREATE VIEW public.runs AS
 SELECT r.id AS run_id,
    r.started,
    r.status,
    r.seed,
    r.git_commit,
    r.git_dirty,
    r.finished,
    r.python,
    r.machine,
    r.arguments,
    k.key
   FROM (public.mlexp_run r
     JOIN public.mlexp_key k ON ((k.id = r.key_id)));
CREATE VIEW public.scores AS
 SELECT s.run_id,
    s.algorithm,
    s.dataset,
    v.repeat,
        CASE
            WHEN (s.pooled = 0) THEN v.fold
            ELSE NULL::bigint
        END AS fold,
        CASE s.part
            WHEN 'train'::text THEN ('train_'::text || s.metric)
            ELSE s.metric
        END AS metric,
    v.value,
        CASE
            WHEN (v.value IS NULL) THEN 1
            ELSE 0
        END AS undefined,
    (s.factors)::jsonb AS factors,
    s.greater_is_better,
    e.algorithm_id,
    e.dataset_id,
    s.experiment_id,
    v.split_id,
    s.id AS series_id,
    s.pooled,
    ( SELECT m.identity
           FROM public.mlexp_metric m
          WHERE (m.id = s.metric_id)) AS metric_identity,
    s.design_id
   FROM ((public.mlexp_series s
     CROSS JOIN public.mlexp_experiment e)
     CROSS JOIN public.mlexp_used_score v)
  WHERE ((e.id = s.experiment_id) AND (v.series_id = s.id));
CREATE VIEW public.tests AS
 SELECT DISTINCT mlexp_use.run_id,
    mlexp_use.test,
    mlexp_use.series_id,
    mlexp_use.error
   FROM public.mlexp_use;
INSERT INTO public.mlexp_algorithm VALUES (2, 'tree', 'a.Tree', '{"max_depth":3,"criterion":"gini"}', '{}', '{"max_depth": 3, "criterion": "gini"}', NULL);
INSERT INTO public.mlexp_claim VALUES (1, 9, 'test_models.py::test_a', 'tree beats stump (accuracy)', 'holds', 0.25, 0.1, 0.4, 0.01, 'corrected resampled t', 'accuracy', 'fragile', 'HOLDS: tree beats stump
  a note', '{"test":"test_models.py::test_a","claim":"tree beats stump (accuracy)","status":"holds","estimate":0.25,"low":0.1,"high":0.4,"p_value":0.01,"method":"corrected resampled t","metric":"accuracy","greater_is_better":true,"arms":["tree","stump"],"rows":[{"label":"iris","a":0.75,"b":0.5,"difference":0.25,"low":0.1,"high":0.4,"status":"holds"}],"headline":"HOLDS: tree beats stump","notes":["a note"],"marks":["fragile"],"details":{"wins":[1,0]}}');
INSERT INTO public.mlexp_dataset VALUES (3, 'iris', 'classification', 100, NULL, NULL, NULL, NULL, 0.25, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.mlexp_design VALUES (6, '{"key":"design-2","kind":"kfold","splits":[["split-0","indices-0",0,0,50,50],["split-1","indices-1",0,1,50,50]],"rows":100,"grouped":false,"groups":0,"seeds":1}', 'kfold', 2, 1, 100, 0, 50, 50);
INSERT INTO public.mlexp_experiment VALUES (4, 2, 3, 0, 'tree', 'iris', '{"label_noise": 0.2}', '{"data":"1"}');
INSERT INTO public.mlexp_factor VALUES (4, 'label_noise', 0.2, '0.2');
INSERT INTO public.mlexp_failure VALUES (1, 8, 4, 1, 0, '["split-2","indices-2",1,0,50,50]', 'timeout', 'too slow');
INSERT INTO public.mlexp_fold VALUES (4, 2494181762105266, 0, 1, 'split-0', 'indices-0', 0, 0, 50, 50, 0.25, NULL, 0.125, 1, 2, 3, 4, '', '', 'predict', '\x0001');
INSERT INTO public.mlexp_fold VALUES (4, 561226504641321, 0, 1, 'split-1', 'indices-1', 0, 1, 50, 50, 0.25, NULL, 0.125, 1, 2, 3, 4, '', '', 'predict', '\x0001');
INSERT INTO public.mlexp_key VALUES (1, 'first');
INSERT INTO public.mlexp_key VALUES (2, 'tree-key');
INSERT INTO public.mlexp_key VALUES (3, 'iris-key');
INSERT INTO public.mlexp_key VALUES (4, 'e');
INSERT INTO public.mlexp_key VALUES (5, 'accuracy-key');
INSERT INTO public.mlexp_key VALUES (6, 'design-2');
INSERT INTO public.mlexp_metric VALUES (5, 1, 'accuracy', 'test', 'accuracy');
INSERT INTO public.mlexp_package VALUES (1, 'numpy', '2.0.0');
INSERT INTO public.mlexp_parameter VALUES (2, 'max_depth', 3, '3');
INSERT INTO public.mlexp_parameter VALUES (2, 'criterion', NULL, 'gini');
INSERT INTO public.mlexp_run VALUES (1, 1, 11, 'passed', '2027-01-04T18:23:04.764+00:00', '2027-01-04T18:23:04.785+00:00', 0, 'c0ffeec0ffeec0ffeec0ffeec0ffeec0ffee', 0, '3.12.0', 'Linux x86_64', '["test_models.py"]');
INSERT INTO public.mlexp_score VALUES (4, 2494181762105266, 0, 5, 0.5);
INSERT INTO public.mlexp_score VALUES (4, 561226504641321, 0, 5, 0.75);
INSERT INTO public.mlexp_series VALUES (1, 1, 4, 5, 8438918829433114, 'tree', 'iris', '{"label_noise": 0.2}', 'accuracy', 'test', 1, 2, 0, 0.625, 0, 1, 6);
INSERT INTO public.mlexp_use VALUES (1, 7, 1, 6, 0, 'test_models.py::test_a', 'evaluation', 'evaluate', 'origin', NULL, '\x000000000000e03f000000000000e83f', NULL, NULL, NULL);
INSERT INTO public.mlexp_used_score VALUES (1, 0, 0, 2494181762105266, 0.5);
INSERT INTO public.mlexp_used_score VALUES (1, 0, 1, 561226504641321, 0.75);
INSERT INTO public.mlexp_version VALUES ('0002');
ALTER TABLE ONLY public.mlexp_algorithm
    ADD CONSTRAINT mlexp_algorithm_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.mlexp_claim
    ADD CONSTRAINT mlexp_claim_pkey PRIMARY KEY (run_id, entry);
ALTER TABLE ONLY public.mlexp_dataset
    ADD CONSTRAINT mlexp_dataset_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.mlexp_design
    ADD CONSTRAINT mlexp_design_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.mlexp_experiment
    ADD CONSTRAINT mlexp_experiment_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.mlexp_factor
    ADD CONSTRAINT mlexp_factor_pkey PRIMARY KEY (experiment_id, name);
ALTER TABLE ONLY public.mlexp_failure
    ADD CONSTRAINT mlexp_failure_pkey PRIMARY KEY (run_id, entry);
ALTER TABLE ONLY public.mlexp_fold
    ADD CONSTRAINT mlexp_fold_pkey PRIMARY KEY (experiment_id, split_id, inputs_id);
ALTER TABLE ONLY public.mlexp_kept
    ADD CONSTRAINT mlexp_kept_pkey PRIMARY KEY (experiment_id, split_id, inputs_id, metric_id);
ALTER TABLE ONLY public.mlexp_key
    ADD CONSTRAINT mlexp_key_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.mlexp_metric
    ADD CONSTRAINT mlexp_metric_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.mlexp_package
    ADD CONSTRAINT mlexp_package_pkey PRIMARY KEY (run_id, name);
ALTER TABLE ONLY public.mlexp_parameter
    ADD CONSTRAINT mlexp_parameter_pkey PRIMARY KEY (algorithm_id, name);
ALTER TABLE ONLY public.mlexp_run
    ADD CONSTRAINT mlexp_run_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.mlexp_score
    ADD CONSTRAINT mlexp_score_pkey PRIMARY KEY (experiment_id, split_id, inputs_id, metric_id);
ALTER TABLE ONLY public.mlexp_series
    ADD CONSTRAINT mlexp_series_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.mlexp_targets
    ADD CONSTRAINT mlexp_targets_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.mlexp_use
    ADD CONSTRAINT mlexp_use_pkey PRIMARY KEY (run_id, entry);
ALTER TABLE ONLY public.mlexp_used_score
    ADD CONSTRAINT mlexp_used_score_pkey PRIMARY KEY (series_id, repeat, fold, split_id);
ALTER TABLE ONLY public.mlexp_version
    ADD CONSTRAINT mlexp_version_pkey PRIMARY KEY (version_num);
CREATE UNIQUE INDEX mlexp_key_lookup ON public.mlexp_key USING btree (key);
CREATE UNIQUE INDEX mlexp_run_key ON public.mlexp_run USING btree (key_id);
CREATE INDEX mlexp_score_undefined ON public.mlexp_score USING btree (metric_id) WHERE (value IS NULL);
CREATE INDEX mlexp_series_label ON public.mlexp_series USING btree (label, run_id);
CREATE INDEX mlexp_series_run ON public.mlexp_series USING btree (run_id, experiment_id);
