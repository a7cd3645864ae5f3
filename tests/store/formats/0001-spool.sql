BEGIN TRANSACTION;
CREATE TABLE entry
                    (number INTEGER PRIMARY KEY, run, experiment, body);
INSERT INTO "entry" VALUES(0,'second',NULL,'["Start",[{"key":"second","seed":0,"git_commit":"c0ffeec0ffeec0ffeec0ffeec0ffeec0ffee","git_dirty":false,"python":"3.12.0","machine":"Linux x86_64","packages":{"numpy":"2.0.0"},"arguments":["test_models.py"]},"2027-01-04T17:33:54.924+00:00"]]');
INSERT INTO "entry" VALUES(1,'second','e','["Retirement",["e"]]');
INSERT INTO "entry" VALUES(2,'second',NULL,'["AlgorithmRecord",{"key":"tree-key","name":"tree","estimator":"a.Tree","parameters":{"max_depth":3,"criterion":"gini"},"ingredients":{}}]');
INSERT INTO "entry" VALUES(3,'second',NULL,'["DatasetRecord",{"key":"iris-key","name":"iris","task":"classification","characteristics":{"n_rows":100,"missing_share":0.25}}]');
INSERT INTO "entry" VALUES(4,'second',NULL,'["ExperimentRecord",{"key":"e","algorithm":"tree","algorithm_key":"tree-key","dataset":"iris","dataset_key":"iris-key","factors":{"label_noise":0.2},"seed":0,"ingredients":{"data":"1"}}]');
INSERT INTO "entry" VALUES(5,'second',NULL,'["MetricRecord",{"key":"accuracy-key","name":"accuracy","greater_is_better":true,"part":"test"}]');
INSERT INTO "entry" VALUES(6,'second','e','["Fold",["e",["split-0","indices-0",0,0,50,50],"","second",0.25,0.125,[1,2,3,4],"","predict","AAE=",{"accuracy-key":0.5},null]]');
INSERT INTO "entry" VALUES(7,'second','e','["Fold",["e",["split-1","indices-1",0,1,50,50],"","second",0.25,0.125,[1,2,3,4],"","predict","AAE=",{"accuracy-key":0.75},null]]');
INSERT INTO "entry" VALUES(8,'second',NULL,'["Use",{"test":"test_models.py::test_a","evaluation":"evaluation","call":"evaluate","experiment":{"key":"e","algorithm":"tree","algorithm_key":"tree-key","dataset":"iris","dataset_key":"iris-key","factors":{"label_noise":0.2},"seed":0,"ingredients":{"data":"1"}},"origin":"origin","design":{"key":"design-2","kind":"kfold","splits":[["split-0","indices-0",0,0,50,50],["split-1","indices-1",0,1,50,50]],"rows":100,"grouped":false},"metric":{"key":"accuracy-key","name":"accuracy","greater_is_better":true,"part":"test"},"position":0,"values":[0.5,0.75],"error":null}]');
INSERT INTO "entry" VALUES(9,'second',NULL,'["Failure",["e",["split-2","indices-2",1,0,50,50],"timeout","too slow"]]');
INSERT INTO "entry" VALUES(10,'second',NULL,'["Claim",{"test":"test_models.py::test_a","claim":"tree beats stump (accuracy)","status":"holds","estimate":0.25,"low":0.1,"high":0.4,"p_value":0.01,"method":"corrected resampled t","metric":"accuracy","greater_is_better":true,"arms":["tree","stump"],"rows":[{"label":"iris","a":0.75,"b":0.5,"difference":0.25,"low":0.1,"high":0.4,"status":"holds"}],"headline":"HOLDS: tree beats stump","notes":["a note"],"text":"HOLDS: tree beats stump\n  a note","marks":["fragile"],"details":{"wins":[1,0]}}]');
INSERT INTO "entry" VALUES(11,'second','e','["Rescore",["e","split-0","",{"other-key":0.125}]]');
INSERT INTO "entry" VALUES(12,'second',NULL,'["Finish",["passed","2027-01-04T17:33:54.952+00:00"]]');
CREATE INDEX entry_experiment ON entry (experiment);
COMMIT;
