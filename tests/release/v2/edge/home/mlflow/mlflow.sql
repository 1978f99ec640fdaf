BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('f4a9b2c7d1e6');
CREATE TABLE "assessments" (
	assessment_id VARCHAR(50) NOT NULL, 
	trace_id VARCHAR(50) NOT NULL, 
	name VARCHAR(250) NOT NULL, 
	assessment_type VARCHAR(20) NOT NULL, 
	value TEXT NOT NULL, 
	error TEXT, 
	created_timestamp BIGINT NOT NULL, 
	last_updated_timestamp BIGINT NOT NULL, 
	source_type VARCHAR(50) NOT NULL, 
	source_id VARCHAR(250), 
	run_id VARCHAR(32), 
	span_id VARCHAR(50), 
	rationale TEXT, 
	overrides VARCHAR(50), 
	valid BOOLEAN NOT NULL, 
	assessment_metadata TEXT, 
	experiment_id INTEGER, 
	trace_timestamp_ms BIGINT, 
	aggregate_value FLOAT, 
	is_numeric_value BOOLEAN DEFAULT 0 NOT NULL, 
	CONSTRAINT assessments_pk PRIMARY KEY (assessment_id), 
	CONSTRAINT fk_assessments_trace_id FOREIGN KEY(trace_id) REFERENCES trace_info (request_id) ON DELETE CASCADE
);
CREATE TABLE budget_policies (
	budget_policy_id VARCHAR(36) NOT NULL, 
	budget_unit VARCHAR(32) NOT NULL, 
	budget_amount FLOAT NOT NULL, 
	duration_unit VARCHAR(32) NOT NULL, 
	duration_value INTEGER NOT NULL, 
	target_scope VARCHAR(32) NOT NULL, 
	budget_action VARCHAR(32) NOT NULL, 
	created_by VARCHAR(255), 
	created_at BIGINT NOT NULL, 
	last_updated_by VARCHAR(255), 
	last_updated_at BIGINT NOT NULL, 
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, target_value VARCHAR(255), 
	CONSTRAINT budget_policies_pk PRIMARY KEY (budget_policy_id)
);
CREATE TABLE "datasets" (
	dataset_uuid VARCHAR(36) NOT NULL, 
	experiment_id INTEGER NOT NULL, 
	name VARCHAR(500) NOT NULL, 
	digest VARCHAR(36) NOT NULL, 
	dataset_source_type VARCHAR(36) NOT NULL, 
	dataset_source TEXT NOT NULL, 
	dataset_schema TEXT, 
	dataset_profile TEXT, 
	CONSTRAINT dataset_pk PRIMARY KEY (experiment_id, name, digest), 
	CONSTRAINT fk_datasets_experiment_id_experiments FOREIGN KEY(experiment_id) REFERENCES experiments (experiment_id) ON DELETE CASCADE
);
CREATE TABLE endpoint_bindings (
	endpoint_id VARCHAR(36) NOT NULL, 
	resource_type VARCHAR(50) NOT NULL, 
	resource_id VARCHAR(255) NOT NULL, 
	created_at BIGINT NOT NULL, 
	created_by VARCHAR(255), 
	last_updated_at BIGINT NOT NULL, 
	last_updated_by VARCHAR(255), display_name VARCHAR(255), 
	CONSTRAINT endpoint_bindings_pk PRIMARY KEY (endpoint_id, resource_type, resource_id), 
	CONSTRAINT fk_endpoint_bindings_endpoint_id FOREIGN KEY(endpoint_id) REFERENCES endpoints (endpoint_id) ON DELETE CASCADE
);
CREATE TABLE endpoint_model_mappings (
	mapping_id VARCHAR(36) NOT NULL, 
	endpoint_id VARCHAR(36) NOT NULL, 
	model_definition_id VARCHAR(36) NOT NULL, 
	weight FLOAT NOT NULL, 
	created_by VARCHAR(255), 
	created_at BIGINT NOT NULL, linkage_type VARCHAR(64) DEFAULT 'PRIMARY' NOT NULL, fallback_order INTEGER, 
	CONSTRAINT endpoint_model_mappings_pk PRIMARY KEY (mapping_id), 
	CONSTRAINT fk_endpoint_model_mappings_endpoint_id FOREIGN KEY(endpoint_id) REFERENCES endpoints (endpoint_id) ON DELETE CASCADE, 
	CONSTRAINT fk_endpoint_model_mappings_model_definition_id FOREIGN KEY(model_definition_id) REFERENCES model_definitions (model_definition_id)
);
CREATE TABLE endpoint_tags (
	"key" VARCHAR(250) NOT NULL, 
	value VARCHAR(5000), 
	endpoint_id VARCHAR(36) NOT NULL, 
	CONSTRAINT endpoint_tag_pk PRIMARY KEY ("key", endpoint_id), 
	CONSTRAINT fk_endpoint_tags_endpoint_id FOREIGN KEY(endpoint_id) REFERENCES endpoints (endpoint_id) ON DELETE CASCADE
);
CREATE TABLE "endpoints" (
	endpoint_id VARCHAR(36) NOT NULL, 
	name VARCHAR(255), 
	created_by VARCHAR(255), 
	created_at BIGINT NOT NULL, 
	last_updated_by VARCHAR(255), 
	last_updated_at BIGINT NOT NULL, 
	routing_strategy VARCHAR(64), 
	fallback_config_json TEXT, 
	experiment_id INTEGER, 
	usage_tracking BOOLEAN DEFAULT '0' NOT NULL, 
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	CONSTRAINT endpoints_pk PRIMARY KEY (endpoint_id), 
	CONSTRAINT fk_endpoints_experiment_id FOREIGN KEY(experiment_id) REFERENCES experiments (experiment_id) ON DELETE SET NULL, 
	CONSTRAINT uq_endpoints_workspace_name UNIQUE (workspace, name)
);
CREATE TABLE entity_associations (
	association_id VARCHAR(36) NOT NULL, 
	source_type VARCHAR(36) NOT NULL, 
	source_id VARCHAR(36) NOT NULL, 
	destination_type VARCHAR(36) NOT NULL, 
	destination_id VARCHAR(36) NOT NULL, 
	created_time BIGINT, 
	CONSTRAINT entity_associations_pk PRIMARY KEY (source_type, source_id, destination_type, destination_id)
);
CREATE TABLE "evaluation_dataset_records" (
	dataset_record_id VARCHAR(36) NOT NULL, 
	dataset_id VARCHAR(36) NOT NULL, 
	inputs JSON NOT NULL, 
	expectations JSON, 
	tags JSON, 
	source JSON, 
	source_id VARCHAR(36), 
	source_type VARCHAR(255), 
	created_time BIGINT, 
	last_update_time BIGINT, 
	created_by VARCHAR(255), 
	last_updated_by VARCHAR(255), 
	input_hash VARCHAR(64) NOT NULL, outputs JSON, 
	CONSTRAINT evaluation_dataset_records_pk PRIMARY KEY (dataset_record_id), 
	CONSTRAINT fk_evaluation_dataset_records_dataset_id FOREIGN KEY(dataset_id) REFERENCES evaluation_datasets (dataset_id) ON DELETE CASCADE, 
	CONSTRAINT unique_dataset_input UNIQUE (dataset_id, input_hash)
);
CREATE TABLE evaluation_dataset_tags (
	dataset_id VARCHAR(36) NOT NULL, 
	"key" VARCHAR(255) NOT NULL, 
	value VARCHAR(5000), 
	CONSTRAINT evaluation_dataset_tags_pk PRIMARY KEY (dataset_id, "key"), 
	CONSTRAINT fk_evaluation_dataset_tags_dataset_id FOREIGN KEY(dataset_id) REFERENCES evaluation_datasets (dataset_id) ON DELETE CASCADE
);
CREATE TABLE "evaluation_datasets" (
	dataset_id VARCHAR(36) NOT NULL, 
	name VARCHAR(255) NOT NULL, 
	schema TEXT, 
	profile TEXT, 
	digest VARCHAR(64), 
	created_time BIGINT, 
	last_update_time BIGINT, 
	created_by VARCHAR(255), 
	last_updated_by VARCHAR(255), 
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	CONSTRAINT evaluation_datasets_pk PRIMARY KEY (dataset_id)
);
CREATE TABLE "experiment_tags" (
	"key" VARCHAR(250) NOT NULL, 
	value TEXT, 
	experiment_id INTEGER NOT NULL, 
	CONSTRAINT experiment_tag_pk PRIMARY KEY ("key", experiment_id), 
	FOREIGN KEY(experiment_id) REFERENCES experiments (experiment_id)
);
CREATE TABLE "experiments" (
	experiment_id INTEGER NOT NULL, 
	name VARCHAR(256) NOT NULL, 
	artifact_location VARCHAR(256), 
	lifecycle_stage VARCHAR(32), 
	creation_time BIGINT, 
	last_update_time BIGINT, 
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	CONSTRAINT experiment_pk PRIMARY KEY (experiment_id), 
	CONSTRAINT experiments_lifecycle_stage CHECK (lifecycle_stage IN ('active', 'deleted')), 
	CONSTRAINT uq_experiments_workspace_name UNIQUE (workspace, name)
);
INSERT INTO "experiments" VALUES(0,'Default','@HOME@/mlruns/0','active',1798880531211,1798880531211,'default');
INSERT INTO "experiments" VALUES(1,'release-v2-edge','@HOME@/mlflow/artifacts','active',1798880603905,1798880603905,'default');
CREATE TABLE guardrail_configs (
	endpoint_id VARCHAR(36) NOT NULL, 
	guardrail_id VARCHAR(36) NOT NULL, 
	execution_order INTEGER, 
	created_by VARCHAR(255), 
	created_at BIGINT NOT NULL, 
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	CONSTRAINT guardrail_configs_pk PRIMARY KEY (endpoint_id, guardrail_id), 
	CONSTRAINT fk_guardrail_configs_endpoint_id FOREIGN KEY(endpoint_id) REFERENCES endpoints (endpoint_id) ON DELETE CASCADE, 
	CONSTRAINT fk_guardrail_configs_guardrail_id FOREIGN KEY(guardrail_id) REFERENCES guardrails (guardrail_id) ON DELETE CASCADE
);
CREATE TABLE guardrails (
	guardrail_id VARCHAR(36) NOT NULL, 
	name VARCHAR(255) NOT NULL, 
	scorer_id VARCHAR(36) NOT NULL, 
	scorer_version INTEGER NOT NULL, 
	stage VARCHAR(32) NOT NULL, 
	action VARCHAR(32) NOT NULL, 
	action_endpoint_id VARCHAR(36), 
	created_by VARCHAR(255), 
	created_at BIGINT NOT NULL, 
	last_updated_by VARCHAR(255), 
	last_updated_at BIGINT NOT NULL, 
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	CONSTRAINT guardrails_pk PRIMARY KEY (guardrail_id), 
	CONSTRAINT fk_guardrails_scorer_version FOREIGN KEY(scorer_id, scorer_version) REFERENCES scorer_versions (scorer_id, scorer_version), 
	CONSTRAINT fk_guardrails_action_endpoint_id FOREIGN KEY(action_endpoint_id) REFERENCES endpoints (endpoint_id) ON DELETE SET NULL
);
CREATE TABLE input_tags (
	input_uuid VARCHAR(36) NOT NULL, 
	name VARCHAR(255) NOT NULL, 
	value VARCHAR(500) NOT NULL, 
	CONSTRAINT input_tags_pk PRIMARY KEY (input_uuid, name)
);
CREATE TABLE inputs (
	input_uuid VARCHAR(36) NOT NULL, 
	source_type VARCHAR(36) NOT NULL, 
	source_id VARCHAR(36) NOT NULL, 
	destination_type VARCHAR(36) NOT NULL, 
	destination_id VARCHAR(36) NOT NULL, step BIGINT DEFAULT '0' NOT NULL, 
	CONSTRAINT inputs_pk PRIMARY KEY (source_type, source_id, destination_type, destination_id)
);
CREATE TABLE issue_categories (
	issue_id VARCHAR(36) NOT NULL, 
	category_hash VARCHAR(64) NOT NULL, 
	category TEXT NOT NULL, 
	CONSTRAINT issue_categories_pk PRIMARY KEY (issue_id, category_hash), 
	CONSTRAINT fk_issue_categories_issue_id FOREIGN KEY(issue_id) REFERENCES issues (issue_id) ON DELETE CASCADE
);
CREATE TABLE issues (
	issue_id VARCHAR(36) NOT NULL, 
	experiment_id INTEGER NOT NULL, 
	name VARCHAR(250) NOT NULL, 
	description TEXT NOT NULL, 
	status VARCHAR(50) NOT NULL, 
	severity VARCHAR(50), 
	root_causes TEXT, 
	source_run_id VARCHAR(32), 
	categories TEXT, 
	created_timestamp BIGINT NOT NULL, 
	last_updated_timestamp BIGINT NOT NULL, 
	created_by VARCHAR(255), last_seen_timestamp BIGINT, last_updated_by VARCHAR(255), metadata TEXT, 
	CONSTRAINT issues_pk PRIMARY KEY (issue_id), 
	CONSTRAINT fk_issues_experiment_id FOREIGN KEY(experiment_id) REFERENCES experiments (experiment_id) ON DELETE CASCADE, 
	CONSTRAINT fk_issues_source_run_id FOREIGN KEY(source_run_id) REFERENCES runs (run_uuid) ON DELETE SET NULL
);
CREATE TABLE job_locks (
	lock_key VARCHAR(255) NOT NULL, 
	job_id VARCHAR(36) NOT NULL, 
	acquired_at BIGINT NOT NULL, 
	CONSTRAINT job_locks_pk PRIMARY KEY (lock_key), 
	CONSTRAINT fk_job_locks_job_id FOREIGN KEY(job_id) REFERENCES jobs (id) ON DELETE CASCADE
);
CREATE TABLE "jobs" (
	id VARCHAR(36) NOT NULL, 
	creation_time BIGINT NOT NULL, 
	job_name VARCHAR(500) NOT NULL, 
	params TEXT NOT NULL, 
	timeout FLOAT, 
	status INTEGER NOT NULL, 
	result TEXT, 
	retry_count INTEGER NOT NULL, 
	last_update_time BIGINT NOT NULL, 
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, status_details JSON, creator VARCHAR(255), executor_backend VARCHAR(255), lease_expires_at BIGINT, status_message TEXT, progress JSON, progress_updated_at BIGINT, token_hash VARCHAR(64), scoped_permissions JSON, next_attempt_at BIGINT, 
	CONSTRAINT jobs_pk PRIMARY KEY (id)
);
CREATE TABLE label_schemas (
	schema_id VARCHAR(36) NOT NULL, 
	experiment_id INTEGER NOT NULL, 
	name VARCHAR(250) NOT NULL, 
	type VARCHAR(16) NOT NULL, 
	instruction TEXT, 
	enable_comment BOOLEAN DEFAULT '0' NOT NULL, 
	input_type VARCHAR(32) NOT NULL, 
	input_config TEXT NOT NULL, 
	created_by VARCHAR(255), 
	created_time BIGINT NOT NULL, 
	last_update_time BIGINT NOT NULL, 
	is_default BOOLEAN DEFAULT 0 NOT NULL, 
	CONSTRAINT label_schemas_pk PRIMARY KEY (schema_id), 
	CONSTRAINT fk_label_schemas_experiment_id FOREIGN KEY(experiment_id) REFERENCES experiments (experiment_id) ON DELETE CASCADE, 
	CONSTRAINT uq_label_schemas_exp_name UNIQUE (experiment_id, name)
);
CREATE TABLE "latest_metrics" (
	"key" VARCHAR(250) NOT NULL, 
	value FLOAT NOT NULL, 
	timestamp BIGINT, 
	step BIGINT NOT NULL, 
	is_nan BOOLEAN NOT NULL, 
	run_uuid VARCHAR(32) NOT NULL, 
	CONSTRAINT latest_metric_pk PRIMARY KEY ("key", run_uuid), 
	FOREIGN KEY(run_uuid) REFERENCES runs (run_uuid), 
	CHECK (is_nan IN (0, 1))
);
INSERT INTO "latest_metrics" VALUES('loss',1.7417262197298197246e-01,1798880637877,8,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('epoch_validation',0.602342984239016,1798880637877,8,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('validation_pr_auc',0.602342984239016,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('validation_base_rate',4.5454545454545455807e-02,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('validation_calibration_error',1.51989033965827021604e-02,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('validation_minority_f1',5.65217391304347782643e-01,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('validation_precision',4.64285714285714301574e-01,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('validation_recall',7.22222222222222209886e-01,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('validation_alert_rate',0.08,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('validation_alerts_per_day',8.0,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('validation_blocks_per_day',0.0,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('validation_false_declines_per_day',0.0,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('validation_money_caught_per_day',2979.95202020202,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('validation_money_missed_per_day',6.47752525252530233492e+01,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('validation_loss_per_day',6.47752525252530233492e+01,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('validation_labelled_share',0.99,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('validation_presumed_licit',0.0,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('arrival_validation_pr_auc',3.04832828815106426922e-01,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('arrival_validation_base_rate',4.5454545454545455807e-02,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('arrival_validation_calibration_error',1.36309435171320415813e-02,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('arrival_validation_minority_f1',4.09090909090909116141e-01,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('arrival_validation_precision',3.46153846153846145305e-01,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('arrival_validation_recall',0.5,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('arrival_validation_alert_rate',0.08,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('arrival_validation_alerts_per_day',8.0,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('arrival_validation_blocks_per_day',0.0,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('arrival_validation_false_declines_per_day',0.0,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('arrival_validation_money_caught_per_day',2.17577272727272702469e+03,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('arrival_validation_money_missed_per_day',8.68954545454545609559e+02,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('arrival_validation_loss_per_day',8.68954545454545609559e+02,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('arrival_validation_labelled_share',0.99,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('arrival_validation_presumed_licit',0.0,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('threshold',8.5227361114599664571e-02,1798880638823,0,0,'921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "latest_metrics" VALUES('validation_pr_auc',6.06491819588633296334e-01,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('validation_base_rate',4.5454545454545455807e-02,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('validation_calibration_error',1.23744658778234054019e-02,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('validation_minority_f1',4.54545454545454530315e-01,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('validation_precision',3.84615384615384636735e-01,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('validation_recall',5.55555555555555580227e-01,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('validation_alert_rate',0.074,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('validation_alerts_per_day',7.4,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('validation_blocks_per_day',0.0,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('validation_false_declines_per_day',0.0,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('validation_money_caught_per_day',2.18700252525252517433e+03,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('validation_money_missed_per_day',8.57724747474747800917e+02,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('validation_loss_per_day',8.57724747474747800917e+02,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('validation_labelled_share',0.99,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('validation_presumed_licit',0.0,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('arrival_validation_pr_auc',3.04832828815106426922e-01,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('arrival_validation_base_rate',4.5454545454545455807e-02,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('arrival_validation_calibration_error',1.36309435171320415813e-02,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('arrival_validation_minority_f1',4.09090909090909116141e-01,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('arrival_validation_precision',3.46153846153846145305e-01,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('arrival_validation_recall',0.5,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('arrival_validation_alert_rate',0.08,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('arrival_validation_alerts_per_day',8.0,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('arrival_validation_blocks_per_day',0.0,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('arrival_validation_false_declines_per_day',0.0,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('arrival_validation_money_caught_per_day',2.17577272727272702469e+03,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('arrival_validation_money_missed_per_day',8.68954545454545609559e+02,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('arrival_validation_loss_per_day',8.68954545454545609559e+02,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('arrival_validation_labelled_share',0.99,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('arrival_validation_presumed_licit',0.0,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('threshold',8.91356187640347380485e-02,1798880646882,0,0,'274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "latest_metrics" VALUES('loss',1.7417262197298197246e-01,1798880680859,8,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('epoch_validation',0.602342984239016,1798880680859,8,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('validation_pr_auc',0.6900945508713,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('validation_base_rate',4.5454545454545455807e-02,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('validation_calibration_error',1.31438596513541901267e-02,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('validation_minority_f1',5.65217391304347782643e-01,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('validation_precision',4.64285714285714301574e-01,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('validation_recall',7.22222222222222209886e-01,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('validation_alert_rate',0.08,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('validation_alerts_per_day',8.0,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('validation_blocks_per_day',0.0,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('validation_false_declines_per_day',0.0,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('validation_money_caught_per_day',2979.95202020202,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('validation_money_missed_per_day',6.47752525252530233492e+01,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('validation_loss_per_day',6.47752525252530233492e+01,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('validation_labelled_share',0.99,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('validation_presumed_licit',0.0,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('arrival_validation_pr_auc',3.04832828815106426922e-01,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('arrival_validation_base_rate',4.5454545454545455807e-02,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('arrival_validation_calibration_error',1.36309435171320415813e-02,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('arrival_validation_minority_f1',4.09090909090909116141e-01,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('arrival_validation_precision',3.46153846153846145305e-01,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('arrival_validation_recall',0.5,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('arrival_validation_alert_rate',0.08,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('arrival_validation_alerts_per_day',8.0,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('arrival_validation_blocks_per_day',0.0,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('arrival_validation_false_declines_per_day',0.0,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('arrival_validation_money_caught_per_day',2.17577272727272702469e+03,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('arrival_validation_money_missed_per_day',8.68954545454545609559e+02,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('arrival_validation_loss_per_day',8.68954545454545609559e+02,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('arrival_validation_labelled_share',0.99,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('arrival_validation_presumed_licit',0.0,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('threshold',6.24865834428720776094e-02,1798880687955,0,0,'c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "latest_metrics" VALUES('champion/loss',1.02402522526837486127e-01,1798880930665,8,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('champion/validation',7.19436660808311256865e-01,1798880930684,8,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('scratch/loss',1.01140065153225822136e-01,1798881024566,8,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('scratch/validation',7.22498942911287578283e-01,1798881024622,8,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('validation_pr_auc',7.22498942911287578283e-01,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('validation_base_rate',6.42978003384094692895e-02,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('validation_calibration_error',6.52641926837416522233e-03,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('validation_minority_f1',0.611764705882353,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('validation_precision',5.53191489361702148919e-01,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('validation_recall',6.84210526315789491214e-01,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('validation_alert_rate',0.08,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('validation_alerts_per_day',16.0,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('validation_blocks_per_day',0.0,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('validation_false_declines_per_day',0.0,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('validation_money_caught_per_day',7.82942131979695386681e+03,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('validation_money_missed_per_day',3.12155668358714706296e+02,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('validation_loss_per_day',3.12155668358714706296e+02,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('validation_labelled_share',0.985,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('validation_presumed_licit',0.0,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('arrival_validation_pr_auc',0.663914178234715,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('arrival_validation_base_rate',6.42978003384094692895e-02,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('arrival_validation_calibration_error',9.22545843405457241526e-03,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('arrival_validation_minority_f1',6.19047619047619068766e-01,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('arrival_validation_precision',5.65217391304347782643e-01,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('arrival_validation_recall',6.84210526315789491214e-01,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('arrival_validation_alert_rate',7.83333333333333381442e-02,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('arrival_validation_alerts_per_day',1.56666666666666660741e+01,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('arrival_validation_blocks_per_day',0.0,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('arrival_validation_false_declines_per_day',0.0,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('arrival_validation_money_caught_per_day',7.82942131979695386681e+03,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('arrival_validation_money_missed_per_day',3.12155668358714706296e+02,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('arrival_validation_loss_per_day',3.12155668358714706296e+02,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('arrival_validation_labelled_share',0.985,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('arrival_validation_presumed_licit',0.0,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('gate_passed',1.0,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('gate_illicit',57.0,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('gate_licit',919.0,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('gate_pr_auc',7.34790018207066575328e-01,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('gate_champion_pr_auc',7.091957326965805386e-01,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('gate_base_rate',0.0584016393442623,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('gate_floor',1.1035818005808324671e-01,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('gate_confidence',0.925,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('gate_needed',0.9,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('gate_learnt',1.0,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('gate_alert_rate',5.35714285714285684547e-02,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('gate_champion_alert_rate',7.73809523809523835957e-02,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('gate_min_alert_rate',0.00584016393442623,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('gate_max_alert_rate',0.24,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('gate_calibration_error',4.42611240235329071734e-03,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('gate_champion_calibration_error',1.64205711556221073399e-02,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('gate_max_calibration_error',1.16803278688524594941e-01,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('gate_presumed_licit',0.0,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('gate_arrival_pr_auc',7.3352667374198721184e-01,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('gate_champion_arrival_pr_auc',4.63450829877116443622e-01,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('gate_arrival_alert_rate',6.84523809523809589894e-02,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "latest_metrics" VALUES('threshold',6.08481951999817402554e-02,1798881026138,0,0,'c4dca4984b754513a8b36ec321f4ae88');
CREATE TABLE logged_model_metrics (
	model_id VARCHAR(36) NOT NULL, 
	metric_name VARCHAR(500) NOT NULL, 
	metric_timestamp_ms BIGINT NOT NULL, 
	metric_step BIGINT NOT NULL, 
	metric_value FLOAT, 
	experiment_id INTEGER NOT NULL, 
	run_id VARCHAR(32) NOT NULL, 
	dataset_uuid VARCHAR(36), 
	dataset_name VARCHAR(500), 
	dataset_digest VARCHAR(36), 
	CONSTRAINT logged_model_metrics_pk PRIMARY KEY (model_id, metric_name, metric_timestamp_ms, metric_step, run_id), 
	CONSTRAINT fk_logged_model_metrics_experiment_id FOREIGN KEY(experiment_id) REFERENCES experiments (experiment_id), 
	CONSTRAINT fk_logged_model_metrics_model_id FOREIGN KEY(model_id) REFERENCES logged_models (model_id) ON DELETE CASCADE, 
	CONSTRAINT fk_logged_model_metrics_run_id FOREIGN KEY(run_id) REFERENCES runs (run_uuid) ON DELETE CASCADE
);
CREATE TABLE logged_model_params (
	model_id VARCHAR(36) NOT NULL, 
	experiment_id INTEGER NOT NULL, 
	param_key VARCHAR(255) NOT NULL, 
	param_value TEXT NOT NULL, 
	CONSTRAINT logged_model_params_pk PRIMARY KEY (model_id, param_key), 
	CONSTRAINT fk_logged_model_params_experiment_id FOREIGN KEY(experiment_id) REFERENCES experiments (experiment_id), 
	CONSTRAINT fk_logged_model_params_model_id FOREIGN KEY(model_id) REFERENCES logged_models (model_id) ON DELETE CASCADE
);
CREATE TABLE logged_model_tags (
	model_id VARCHAR(36) NOT NULL, 
	experiment_id INTEGER NOT NULL, 
	tag_key VARCHAR(255) NOT NULL, 
	tag_value TEXT NOT NULL, 
	CONSTRAINT logged_model_tags_pk PRIMARY KEY (model_id, tag_key), 
	CONSTRAINT fk_logged_model_tags_experiment_id FOREIGN KEY(experiment_id) REFERENCES experiments (experiment_id), 
	CONSTRAINT fk_logged_model_tags_model_id FOREIGN KEY(model_id) REFERENCES logged_models (model_id) ON DELETE CASCADE
);
CREATE TABLE logged_models (
	model_id VARCHAR(36) NOT NULL, 
	experiment_id INTEGER NOT NULL, 
	name VARCHAR(500) NOT NULL, 
	artifact_location VARCHAR(1000) NOT NULL, 
	creation_timestamp_ms BIGINT NOT NULL, 
	last_updated_timestamp_ms BIGINT NOT NULL, 
	status INTEGER NOT NULL, 
	lifecycle_stage VARCHAR(32), 
	model_type VARCHAR(500), 
	source_run_id VARCHAR(32), 
	status_message VARCHAR(1000), 
	CONSTRAINT logged_models_pk PRIMARY KEY (model_id), 
	CONSTRAINT logged_models_lifecycle_stage_check CHECK (lifecycle_stage IN ('active', 'deleted')), 
	CONSTRAINT fk_logged_models_experiment_id FOREIGN KEY(experiment_id) REFERENCES experiments (experiment_id) ON DELETE CASCADE
);
CREATE TABLE mcp_access_endpoints (
	id VARCHAR(36) NOT NULL, 
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	server_name VARCHAR(256) NOT NULL, 
	server_version VARCHAR(128), 
	server_alias VARCHAR(256), 
	url VARCHAR(2048) NOT NULL, 
	transport_type VARCHAR(32) DEFAULT 'streamable-http' NOT NULL, 
	created_by VARCHAR(256), 
	last_updated_by VARCHAR(256), 
	created_at BIGINT NOT NULL, 
	last_updated_at BIGINT NOT NULL, 
	CONSTRAINT mcp_access_endpoints_pk PRIMARY KEY (id), 
	CONSTRAINT mcp_access_endpoints_server_fkey FOREIGN KEY(workspace, server_name) REFERENCES mcp_servers (workspace, name) ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE TABLE mcp_server_aliases (
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	name VARCHAR(256) NOT NULL, 
	alias VARCHAR(256) NOT NULL, 
	version VARCHAR(128) NOT NULL, 
	CONSTRAINT mcp_server_aliases_pk PRIMARY KEY (workspace, name, alias), 
	CONSTRAINT mcp_server_aliases_server_fkey FOREIGN KEY(workspace, name) REFERENCES mcp_servers (workspace, name) ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE TABLE mcp_server_tags (
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	name VARCHAR(256) NOT NULL, 
	"key" VARCHAR(250) NOT NULL, 
	value VARCHAR(5000), 
	CONSTRAINT mcp_server_tags_pk PRIMARY KEY (workspace, name, "key"), 
	CONSTRAINT mcp_server_tags_server_fkey FOREIGN KEY(workspace, name) REFERENCES mcp_servers (workspace, name) ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE TABLE mcp_server_version_tags (
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	name VARCHAR(256) NOT NULL, 
	version VARCHAR(128) NOT NULL, 
	"key" VARCHAR(250) NOT NULL, 
	value VARCHAR(5000), 
	CONSTRAINT mcp_server_version_tags_pk PRIMARY KEY (workspace, name, version, "key"), 
	CONSTRAINT mcp_server_version_tags_version_fkey FOREIGN KEY(workspace, name, version) REFERENCES mcp_server_versions (workspace, name, version) ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE TABLE mcp_server_versions (
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	name VARCHAR(256) NOT NULL, 
	version VARCHAR(128) NOT NULL, 
	version_major INTEGER NOT NULL, 
	version_minor INTEGER NOT NULL, 
	version_patch INTEGER NOT NULL, 
	version_prerelease_sort_key VARCHAR(512) NOT NULL, 
	server_json JSON NOT NULL, 
	status VARCHAR(20) DEFAULT 'draft' NOT NULL, 
	tools JSON, 
	source VARCHAR(512), 
	connect_options JSON, 
	created_by VARCHAR(256), 
	last_updated_by VARCHAR(256), 
	created_at BIGINT NOT NULL, 
	last_updated_at BIGINT NOT NULL, 
	CONSTRAINT mcp_server_versions_pk PRIMARY KEY (workspace, name, version), 
	CONSTRAINT mcp_server_versions_server_fkey FOREIGN KEY(workspace, name) REFERENCES mcp_servers (workspace, name) ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE TABLE mcp_servers (
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	name VARCHAR(256) NOT NULL, 
	display_name VARCHAR(256), 
	description TEXT, 
	icons JSON, 
	created_by VARCHAR(256), 
	last_updated_by VARCHAR(256), 
	created_at BIGINT NOT NULL, 
	last_updated_at BIGINT NOT NULL, 
	CONSTRAINT mcp_servers_pk PRIMARY KEY (workspace, name)
);
CREATE TABLE "metrics" (
	"key" VARCHAR(250) NOT NULL, 
	value FLOAT NOT NULL, 
	timestamp BIGINT NOT NULL, 
	run_uuid VARCHAR(32) NOT NULL, 
	step BIGINT DEFAULT '0' NOT NULL, 
	is_nan BOOLEAN DEFAULT '0' NOT NULL, 
	CONSTRAINT metric_pk PRIMARY KEY ("key", timestamp, step, run_uuid, value, is_nan), 
	FOREIGN KEY(run_uuid) REFERENCES runs (run_uuid), 
	CHECK (is_nan IN (0, 1))
);
INSERT INTO "metrics" VALUES('loss',3.07676951494422923349e-01,1798880608246,'921206edc2f94aaebc7e411de4fcfa1a',1,0);
INSERT INTO "metrics" VALUES('epoch_validation',1.2764920463350232227e-01,1798880608246,'921206edc2f94aaebc7e411de4fcfa1a',1,0);
INSERT INTO "metrics" VALUES('loss',2.84945873323510845409e-01,1798880610782,'921206edc2f94aaebc7e411de4fcfa1a',2,0);
INSERT INTO "metrics" VALUES('epoch_validation',3.68582454279946958308e-01,1798880610782,'921206edc2f94aaebc7e411de4fcfa1a',2,0);
INSERT INTO "metrics" VALUES('loss',2.76088049329978213464e-01,1798880616815,'921206edc2f94aaebc7e411de4fcfa1a',3,0);
INSERT INTO "metrics" VALUES('epoch_validation',4.44809034385958312896e-01,1798880616815,'921206edc2f94aaebc7e411de4fcfa1a',3,0);
INSERT INTO "metrics" VALUES('loss',2.69318881149970601462e-01,1798880624867,'921206edc2f94aaebc7e411de4fcfa1a',4,0);
INSERT INTO "metrics" VALUES('epoch_validation',4.23853106684429825623e-01,1798880624867,'921206edc2f94aaebc7e411de4fcfa1a',4,0);
INSERT INTO "metrics" VALUES('loss',2.43707923452917779583e-01,1798880631166,'921206edc2f94aaebc7e411de4fcfa1a',5,0);
INSERT INTO "metrics" VALUES('epoch_validation',0.508808040909058,1798880631166,'921206edc2f94aaebc7e411de4fcfa1a',5,0);
INSERT INTO "metrics" VALUES('loss',2.19352491928934301146e-01,1798880632887,'921206edc2f94aaebc7e411de4fcfa1a',6,0);
INSERT INTO "metrics" VALUES('epoch_validation',5.29878354410583285449e-01,1798880632887,'921206edc2f94aaebc7e411de4fcfa1a',6,0);
INSERT INTO "metrics" VALUES('loss',2.05516029949260936593e-01,1798880636083,'921206edc2f94aaebc7e411de4fcfa1a',7,0);
INSERT INTO "metrics" VALUES('epoch_validation',0.558926441849036,1798880636083,'921206edc2f94aaebc7e411de4fcfa1a',7,0);
INSERT INTO "metrics" VALUES('loss',1.7417262197298197246e-01,1798880637877,'921206edc2f94aaebc7e411de4fcfa1a',8,0);
INSERT INTO "metrics" VALUES('epoch_validation',0.602342984239016,1798880637877,'921206edc2f94aaebc7e411de4fcfa1a',8,0);
INSERT INTO "metrics" VALUES('validation_pr_auc',0.602342984239016,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('validation_base_rate',4.5454545454545455807e-02,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('validation_calibration_error',1.51989033965827021604e-02,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('validation_minority_f1',5.65217391304347782643e-01,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('validation_precision',4.64285714285714301574e-01,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('validation_recall',7.22222222222222209886e-01,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('validation_alert_rate',0.08,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('validation_alerts_per_day',8.0,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('validation_blocks_per_day',0.0,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('validation_false_declines_per_day',0.0,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('validation_money_caught_per_day',2979.95202020202,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('validation_money_missed_per_day',6.47752525252530233492e+01,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('validation_loss_per_day',6.47752525252530233492e+01,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('validation_labelled_share',0.99,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('validation_presumed_licit',0.0,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_pr_auc',3.04832828815106426922e-01,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_base_rate',4.5454545454545455807e-02,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_calibration_error',1.36309435171320415813e-02,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_minority_f1',4.09090909090909116141e-01,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_precision',3.46153846153846145305e-01,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_recall',0.5,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_alert_rate',0.08,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_alerts_per_day',8.0,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_blocks_per_day',0.0,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_false_declines_per_day',0.0,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_money_caught_per_day',2.17577272727272702469e+03,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_money_missed_per_day',8.68954545454545609559e+02,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_loss_per_day',8.68954545454545609559e+02,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_labelled_share',0.99,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_presumed_licit',0.0,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('threshold',8.5227361114599664571e-02,1798880638823,'921206edc2f94aaebc7e411de4fcfa1a',0,0);
INSERT INTO "metrics" VALUES('validation_pr_auc',6.06491819588633296334e-01,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('validation_base_rate',4.5454545454545455807e-02,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('validation_calibration_error',1.23744658778234054019e-02,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('validation_minority_f1',4.54545454545454530315e-01,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('validation_precision',3.84615384615384636735e-01,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('validation_recall',5.55555555555555580227e-01,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('validation_alert_rate',0.074,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('validation_alerts_per_day',7.4,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('validation_blocks_per_day',0.0,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('validation_false_declines_per_day',0.0,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('validation_money_caught_per_day',2.18700252525252517433e+03,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('validation_money_missed_per_day',8.57724747474747800917e+02,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('validation_loss_per_day',8.57724747474747800917e+02,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('validation_labelled_share',0.99,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('validation_presumed_licit',0.0,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_pr_auc',3.04832828815106426922e-01,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_base_rate',4.5454545454545455807e-02,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_calibration_error',1.36309435171320415813e-02,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_minority_f1',4.09090909090909116141e-01,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_precision',3.46153846153846145305e-01,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_recall',0.5,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_alert_rate',0.08,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_alerts_per_day',8.0,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_blocks_per_day',0.0,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_false_declines_per_day',0.0,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_money_caught_per_day',2.17577272727272702469e+03,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_money_missed_per_day',8.68954545454545609559e+02,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_loss_per_day',8.68954545454545609559e+02,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_labelled_share',0.99,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_presumed_licit',0.0,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('threshold',8.91356187640347380485e-02,1798880646882,'274dafcbd1b84ec4b1eced3333153d53',0,0);
INSERT INTO "metrics" VALUES('loss',3.07676951494422923349e-01,1798880650841,'c4cb30dfd4c74a72a002331eb3cd7c8b',1,0);
INSERT INTO "metrics" VALUES('epoch_validation',1.2764920463350232227e-01,1798880650841,'c4cb30dfd4c74a72a002331eb3cd7c8b',1,0);
INSERT INTO "metrics" VALUES('loss',2.84945873323510845409e-01,1798880657331,'c4cb30dfd4c74a72a002331eb3cd7c8b',2,0);
INSERT INTO "metrics" VALUES('epoch_validation',3.68582454279946958308e-01,1798880657331,'c4cb30dfd4c74a72a002331eb3cd7c8b',2,0);
INSERT INTO "metrics" VALUES('loss',2.76088049329978213464e-01,1798880663081,'c4cb30dfd4c74a72a002331eb3cd7c8b',3,0);
INSERT INTO "metrics" VALUES('epoch_validation',4.44809034385958312896e-01,1798880663081,'c4cb30dfd4c74a72a002331eb3cd7c8b',3,0);
INSERT INTO "metrics" VALUES('loss',2.69318881149970601462e-01,1798880667712,'c4cb30dfd4c74a72a002331eb3cd7c8b',4,0);
INSERT INTO "metrics" VALUES('epoch_validation',4.23853106684429825623e-01,1798880667712,'c4cb30dfd4c74a72a002331eb3cd7c8b',4,0);
INSERT INTO "metrics" VALUES('loss',2.43707923452917779583e-01,1798880670187,'c4cb30dfd4c74a72a002331eb3cd7c8b',5,0);
INSERT INTO "metrics" VALUES('epoch_validation',0.508808040909058,1798880670187,'c4cb30dfd4c74a72a002331eb3cd7c8b',5,0);
INSERT INTO "metrics" VALUES('loss',2.19352491928934301146e-01,1798880673196,'c4cb30dfd4c74a72a002331eb3cd7c8b',6,0);
INSERT INTO "metrics" VALUES('epoch_validation',5.29878354410583285449e-01,1798880673196,'c4cb30dfd4c74a72a002331eb3cd7c8b',6,0);
INSERT INTO "metrics" VALUES('loss',2.05516029949260936593e-01,1798880677154,'c4cb30dfd4c74a72a002331eb3cd7c8b',7,0);
INSERT INTO "metrics" VALUES('epoch_validation',0.558926441849036,1798880677154,'c4cb30dfd4c74a72a002331eb3cd7c8b',7,0);
INSERT INTO "metrics" VALUES('loss',1.7417262197298197246e-01,1798880680859,'c4cb30dfd4c74a72a002331eb3cd7c8b',8,0);
INSERT INTO "metrics" VALUES('epoch_validation',0.602342984239016,1798880680859,'c4cb30dfd4c74a72a002331eb3cd7c8b',8,0);
INSERT INTO "metrics" VALUES('validation_pr_auc',0.6900945508713,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('validation_base_rate',4.5454545454545455807e-02,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('validation_calibration_error',1.31438596513541901267e-02,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('validation_minority_f1',5.65217391304347782643e-01,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('validation_precision',4.64285714285714301574e-01,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('validation_recall',7.22222222222222209886e-01,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('validation_alert_rate',0.08,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('validation_alerts_per_day',8.0,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('validation_blocks_per_day',0.0,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('validation_false_declines_per_day',0.0,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('validation_money_caught_per_day',2979.95202020202,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('validation_money_missed_per_day',6.47752525252530233492e+01,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('validation_loss_per_day',6.47752525252530233492e+01,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('validation_labelled_share',0.99,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('validation_presumed_licit',0.0,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_pr_auc',3.04832828815106426922e-01,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_base_rate',4.5454545454545455807e-02,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_calibration_error',1.36309435171320415813e-02,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_minority_f1',4.09090909090909116141e-01,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_precision',3.46153846153846145305e-01,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_recall',0.5,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_alert_rate',0.08,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_alerts_per_day',8.0,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_blocks_per_day',0.0,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_false_declines_per_day',0.0,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_money_caught_per_day',2.17577272727272702469e+03,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_money_missed_per_day',8.68954545454545609559e+02,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_loss_per_day',8.68954545454545609559e+02,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_labelled_share',0.99,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_presumed_licit',0.0,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('threshold',6.24865834428720776094e-02,1798880687955,'c4cb30dfd4c74a72a002331eb3cd7c8b',0,0);
INSERT INTO "metrics" VALUES('champion/loss',1.58722923017418499069e-01,1798880930665,'c4dca4984b754513a8b36ec321f4ae88',1,0);
INSERT INTO "metrics" VALUES('champion/loss',1.16079788804410957703e-01,1798880930665,'c4dca4984b754513a8b36ec321f4ae88',2,0);
INSERT INTO "metrics" VALUES('champion/loss',1.1744065291149612118e-01,1798880930665,'c4dca4984b754513a8b36ec321f4ae88',3,0);
INSERT INTO "metrics" VALUES('champion/loss',1.24655329631803132861e-01,1798880930665,'c4dca4984b754513a8b36ec321f4ae88',4,0);
INSERT INTO "metrics" VALUES('champion/loss',1.05446498241344666091e-01,1798880930665,'c4dca4984b754513a8b36ec321f4ae88',5,0);
INSERT INTO "metrics" VALUES('champion/loss',1.03225113031466086965e-01,1798880930665,'c4dca4984b754513a8b36ec321f4ae88',6,0);
INSERT INTO "metrics" VALUES('champion/loss',1.18852840220407415805e-01,1798880930665,'c4dca4984b754513a8b36ec321f4ae88',7,0);
INSERT INTO "metrics" VALUES('champion/loss',1.02402522526837486127e-01,1798880930665,'c4dca4984b754513a8b36ec321f4ae88',8,0);
INSERT INTO "metrics" VALUES('champion/validation',0.634754605801714,1798880930684,'c4dca4984b754513a8b36ec321f4ae88',1,0);
INSERT INTO "metrics" VALUES('champion/validation',6.71237111627666305224e-01,1798880930684,'c4dca4984b754513a8b36ec321f4ae88',2,0);
INSERT INTO "metrics" VALUES('champion/validation',6.89688627432931244953e-01,1798880930684,'c4dca4984b754513a8b36ec321f4ae88',3,0);
INSERT INTO "metrics" VALUES('champion/validation',0.709515117081062,1798880930684,'c4dca4984b754513a8b36ec321f4ae88',4,0);
INSERT INTO "metrics" VALUES('champion/validation',7.16902141492470557082e-01,1798880930684,'c4dca4984b754513a8b36ec321f4ae88',5,0);
INSERT INTO "metrics" VALUES('champion/validation',7.15240367480758143514e-01,1798880930684,'c4dca4984b754513a8b36ec321f4ae88',6,0);
INSERT INTO "metrics" VALUES('champion/validation',7.20159274153071682356e-01,1798880930684,'c4dca4984b754513a8b36ec321f4ae88',7,0);
INSERT INTO "metrics" VALUES('champion/validation',7.19436660808311256865e-01,1798880930684,'c4dca4984b754513a8b36ec321f4ae88',8,0);
INSERT INTO "metrics" VALUES('scratch/loss',2.05599231537340082498e-01,1798881024566,'c4dca4984b754513a8b36ec321f4ae88',1,0);
INSERT INTO "metrics" VALUES('scratch/loss',1.43039617832373316952e-01,1798881024566,'c4dca4984b754513a8b36ec321f4ae88',2,0);
INSERT INTO "metrics" VALUES('scratch/loss',1.13750757891428397328e-01,1798881024566,'c4dca4984b754513a8b36ec321f4ae88',3,0);
INSERT INTO "metrics" VALUES('scratch/loss',1.10510021216280091005e-01,1798881024566,'c4dca4984b754513a8b36ec321f4ae88',4,0);
INSERT INTO "metrics" VALUES('scratch/loss',1.18220591102796424021e-01,1798881024566,'c4dca4984b754513a8b36ec321f4ae88',5,0);
INSERT INTO "metrics" VALUES('scratch/loss',1.08051770251358009167e-01,1798881024566,'c4dca4984b754513a8b36ec321f4ae88',6,0);
INSERT INTO "metrics" VALUES('scratch/loss',9.98212598455943816988e-02,1798881024566,'c4dca4984b754513a8b36ec321f4ae88',7,0);
INSERT INTO "metrics" VALUES('scratch/loss',1.01140065153225822136e-01,1798881024566,'c4dca4984b754513a8b36ec321f4ae88',8,0);
INSERT INTO "metrics" VALUES('scratch/validation',5.38324692643562308091e-01,1798881024622,'c4dca4984b754513a8b36ec321f4ae88',1,0);
INSERT INTO "metrics" VALUES('scratch/validation',5.95553018682597801181e-01,1798881024622,'c4dca4984b754513a8b36ec321f4ae88',2,0);
INSERT INTO "metrics" VALUES('scratch/validation',6.74153706736708602242e-01,1798881024622,'c4dca4984b754513a8b36ec321f4ae88',3,0);
INSERT INTO "metrics" VALUES('scratch/validation',7.06920897066219855453e-01,1798881024622,'c4dca4984b754513a8b36ec321f4ae88',4,0);
INSERT INTO "metrics" VALUES('scratch/validation',7.14623212153224551812e-01,1798881024622,'c4dca4984b754513a8b36ec321f4ae88',5,0);
INSERT INTO "metrics" VALUES('scratch/validation',7.20658798992255156257e-01,1798881024622,'c4dca4984b754513a8b36ec321f4ae88',6,0);
INSERT INTO "metrics" VALUES('scratch/validation',7.21091156077262485091e-01,1798881024622,'c4dca4984b754513a8b36ec321f4ae88',7,0);
INSERT INTO "metrics" VALUES('scratch/validation',7.22498942911287578283e-01,1798881024622,'c4dca4984b754513a8b36ec321f4ae88',8,0);
INSERT INTO "metrics" VALUES('validation_pr_auc',7.22498942911287578283e-01,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('validation_base_rate',6.42978003384094692895e-02,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('validation_calibration_error',6.52641926837416522233e-03,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('validation_minority_f1',0.611764705882353,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('validation_precision',5.53191489361702148919e-01,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('validation_recall',6.84210526315789491214e-01,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('validation_alert_rate',0.08,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('validation_alerts_per_day',16.0,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('validation_blocks_per_day',0.0,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('validation_false_declines_per_day',0.0,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('validation_money_caught_per_day',7.82942131979695386681e+03,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('validation_money_missed_per_day',3.12155668358714706296e+02,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('validation_loss_per_day',3.12155668358714706296e+02,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('validation_labelled_share',0.985,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('validation_presumed_licit',0.0,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_pr_auc',0.663914178234715,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_base_rate',6.42978003384094692895e-02,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_calibration_error',9.22545843405457241526e-03,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_minority_f1',6.19047619047619068766e-01,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_precision',5.65217391304347782643e-01,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_recall',6.84210526315789491214e-01,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_alert_rate',7.83333333333333381442e-02,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_alerts_per_day',1.56666666666666660741e+01,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_blocks_per_day',0.0,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_false_declines_per_day',0.0,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_money_caught_per_day',7.82942131979695386681e+03,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_money_missed_per_day',3.12155668358714706296e+02,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_loss_per_day',3.12155668358714706296e+02,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_labelled_share',0.985,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('arrival_validation_presumed_licit',0.0,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('gate_passed',1.0,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('gate_illicit',57.0,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('gate_licit',919.0,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('gate_pr_auc',7.34790018207066575328e-01,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('gate_champion_pr_auc',7.091957326965805386e-01,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('gate_base_rate',0.0584016393442623,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('gate_floor',1.1035818005808324671e-01,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('gate_confidence',0.925,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('gate_needed',0.9,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('gate_learnt',1.0,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('gate_alert_rate',5.35714285714285684547e-02,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('gate_champion_alert_rate',7.73809523809523835957e-02,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('gate_min_alert_rate',0.00584016393442623,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('gate_max_alert_rate',0.24,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('gate_calibration_error',4.42611240235329071734e-03,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('gate_champion_calibration_error',1.64205711556221073399e-02,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('gate_max_calibration_error',1.16803278688524594941e-01,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('gate_presumed_licit',0.0,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('gate_arrival_pr_auc',7.3352667374198721184e-01,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('gate_champion_arrival_pr_auc',4.63450829877116443622e-01,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('gate_arrival_alert_rate',6.84523809523809589894e-02,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
INSERT INTO "metrics" VALUES('threshold',6.08481951999817402554e-02,1798881026138,'c4dca4984b754513a8b36ec321f4ae88',0,0);
CREATE TABLE "model_definitions" (
	model_definition_id VARCHAR(36) NOT NULL, 
	name VARCHAR(255) NOT NULL, 
	secret_id VARCHAR(36), 
	provider VARCHAR(64) NOT NULL, 
	model_name VARCHAR(256) NOT NULL, 
	created_by VARCHAR(255), 
	created_at BIGINT NOT NULL, 
	last_updated_by VARCHAR(255), 
	last_updated_at BIGINT NOT NULL, 
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	CONSTRAINT model_definitions_pk PRIMARY KEY (model_definition_id), 
	CONSTRAINT fk_model_definitions_secret_id FOREIGN KEY(secret_id) REFERENCES secrets (secret_id) ON DELETE SET NULL, 
	CONSTRAINT uq_model_definitions_workspace_name UNIQUE (workspace, name)
);
CREATE TABLE "model_version_tags" (
	"key" VARCHAR(250) NOT NULL, 
	value TEXT, 
	name VARCHAR(256) NOT NULL, 
	version INTEGER NOT NULL, 
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	CONSTRAINT model_version_tag_pk PRIMARY KEY (workspace, "key", name, version), 
	CONSTRAINT fk_model_version_tags_model_versions FOREIGN KEY(workspace, name, version) REFERENCES model_versions (workspace, name, version) ON UPDATE CASCADE
);
INSERT INTO "model_version_tags" VALUES('source','the archive','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('split','8/5','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('scorer','deft','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('validation_pr_auc','0.6023','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('validation_base_rate','0.0455','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('validation_calibration_error','0.0152','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('validation_minority_f1','0.5652','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('validation_precision','0.4643','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('validation_recall','0.7222','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('validation_alert_rate','0.0800','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('validation_alerts_per_day','8.0000','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('validation_blocks_per_day','0.0000','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('validation_false_declines_per_day','0.0000','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('validation_money_caught_per_day','2979.9520','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('validation_money_missed_per_day','64.7753','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('validation_loss_per_day','64.7753','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('validation_labelled_share','0.9900','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('validation_presumed_licit','0.0000','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_pr_auc','0.3048','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_base_rate','0.0455','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_calibration_error','0.0136','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_minority_f1','0.4091','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_precision','0.3462','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_recall','0.5000','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_alert_rate','0.0800','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_alerts_per_day','8.0000','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_blocks_per_day','0.0000','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_false_declines_per_day','0.0000','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_money_caught_per_day','2175.7727','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_money_missed_per_day','868.9545','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_loss_per_day','868.9545','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_labelled_share','0.9900','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_presumed_licit','0.0000','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('sha256','d41f5a7d7bf34c2846bf0c90e87632ec21c715630d9e5448457d926797462fb8','release-v2-edge',1,'default');
INSERT INTO "model_version_tags" VALUES('source','the archive','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('split','8/5','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('scorer','trees','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('validation_pr_auc','0.6065','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('validation_base_rate','0.0455','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('validation_calibration_error','0.0124','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('validation_minority_f1','0.4545','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('validation_precision','0.3846','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('validation_recall','0.5556','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('validation_alert_rate','0.0740','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('validation_alerts_per_day','7.4000','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('validation_blocks_per_day','0.0000','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('validation_false_declines_per_day','0.0000','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('validation_money_caught_per_day','2187.0025','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('validation_money_missed_per_day','857.7247','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('validation_loss_per_day','857.7247','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('validation_labelled_share','0.9900','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('validation_presumed_licit','0.0000','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_pr_auc','0.3048','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_base_rate','0.0455','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_calibration_error','0.0136','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_minority_f1','0.4091','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_precision','0.3462','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_recall','0.5000','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_alert_rate','0.0800','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_alerts_per_day','8.0000','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_blocks_per_day','0.0000','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_false_declines_per_day','0.0000','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_money_caught_per_day','2175.7727','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_money_missed_per_day','868.9545','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_loss_per_day','868.9545','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_labelled_share','0.9900','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_presumed_licit','0.0000','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('sha256','c93e01abaab695064f8ec7190757ac46e296705d04356d57bbce4d63952c867f','release-v2-edge',2,'default');
INSERT INTO "model_version_tags" VALUES('source','the archive','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('split','8/5','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('scorer','deft+trees','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('validation_pr_auc','0.6901','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('validation_base_rate','0.0455','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('validation_calibration_error','0.0131','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('validation_minority_f1','0.5652','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('validation_precision','0.4643','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('validation_recall','0.7222','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('validation_alert_rate','0.0800','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('validation_alerts_per_day','8.0000','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('validation_blocks_per_day','0.0000','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('validation_false_declines_per_day','0.0000','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('validation_money_caught_per_day','2979.9520','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('validation_money_missed_per_day','64.7753','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('validation_loss_per_day','64.7753','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('validation_labelled_share','0.9900','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('validation_presumed_licit','0.0000','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_pr_auc','0.3048','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_base_rate','0.0455','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_calibration_error','0.0136','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_minority_f1','0.4091','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_precision','0.3462','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_recall','0.5000','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_alert_rate','0.0800','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_alerts_per_day','8.0000','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_blocks_per_day','0.0000','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_false_declines_per_day','0.0000','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_money_caught_per_day','2175.7727','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_money_missed_per_day','868.9545','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_loss_per_day','868.9545','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_labelled_share','0.9900','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_presumed_licit','0.0000','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('sha256','8441974703ecfdf5b2dc8282d78781ba637df570940d5a84104e5799bd66577c','release-v2-edge',3,'default');
INSERT INTO "model_version_tags" VALUES('source','the archive','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('scorer','deft','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('trigger','request','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('start','scratch','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('split','17/3','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('validation_pr_auc','0.7225','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('validation_base_rate','0.0643','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('validation_calibration_error','0.0065','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('validation_minority_f1','0.6118','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('validation_precision','0.5532','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('validation_recall','0.6842','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('validation_alert_rate','0.0800','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('validation_alerts_per_day','16.0000','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('validation_blocks_per_day','0.0000','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('validation_false_declines_per_day','0.0000','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('validation_money_caught_per_day','7829.4213','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('validation_money_missed_per_day','312.1557','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('validation_loss_per_day','312.1557','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('validation_labelled_share','0.9850','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('validation_presumed_licit','0.0000','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_pr_auc','0.6639','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_base_rate','0.0643','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_calibration_error','0.0092','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_minority_f1','0.6190','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_precision','0.5652','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_recall','0.6842','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_alert_rate','0.0783','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_alerts_per_day','15.6667','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_blocks_per_day','0.0000','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_false_declines_per_day','0.0000','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_money_caught_per_day','7829.4213','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_money_missed_per_day','312.1557','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_loss_per_day','312.1557','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_labelled_share','0.9850','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('arrival_validation_presumed_licit','0.0000','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.windows','20:25','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.illicit','57','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.licit','919','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.pr_auc','0.7348','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.champion','3','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.champion_pr_auc','0.7092','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.base_rate','0.0584','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.floor','0.1104','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.confidence','0.9250','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.needed','0.9000','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.learnt','True','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.alert_rate','0.0536','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.champion_alert_rate','0.0774','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.min_alert_rate','0.0058','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.max_alert_rate','0.2400','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.calibration_error','0.0044','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.champion_calibration_error','0.0164','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.max_calibration_error','0.1168','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.presumed_licit','False','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.arrival_pr_auc','0.7335','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.champion_arrival_pr_auc','0.4635','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.arrival_alert_rate','0.0685','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate.refusal','','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('gate','passed','release-v2-edge',4,'default');
INSERT INTO "model_version_tags" VALUES('sha256','99d80536957b4ad53e6030f0505d6e63cfd036b82b4f01a202a3e77e7a45d88f','release-v2-edge',4,'default');
CREATE TABLE "model_versions" (
	name VARCHAR(256) NOT NULL, 
	version INTEGER NOT NULL, 
	creation_time BIGINT, 
	last_updated_time BIGINT, 
	description VARCHAR(5000), 
	user_id VARCHAR(256), 
	current_stage VARCHAR(20), 
	source VARCHAR(500), 
	run_id VARCHAR(32), 
	status VARCHAR(20), 
	status_message VARCHAR(500), 
	run_link VARCHAR(500), 
	storage_location VARCHAR(500), 
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	CONSTRAINT model_version_pk PRIMARY KEY (workspace, name, version), 
	CONSTRAINT fk_model_versions_registered_models FOREIGN KEY(workspace, name) REFERENCES registered_models (workspace, name) ON UPDATE CASCADE
);
INSERT INTO "model_versions" VALUES('release-v2-edge',1,1798880639801,1798880639801,NULL,NULL,'None','@HOME@/mlflow/artifacts/921206edc2f94aaebc7e411de4fcfa1a/artifacts/model','921206edc2f94aaebc7e411de4fcfa1a','READY',NULL,NULL,'@HOME@/mlflow/artifacts/921206edc2f94aaebc7e411de4fcfa1a/artifacts/model','default');
INSERT INTO "model_versions" VALUES('release-v2-edge',2,1798880647162,1798880647162,NULL,NULL,'None','@HOME@/mlflow/artifacts/274dafcbd1b84ec4b1eced3333153d53/artifacts/model','274dafcbd1b84ec4b1eced3333153d53','READY',NULL,NULL,'@HOME@/mlflow/artifacts/274dafcbd1b84ec4b1eced3333153d53/artifacts/model','default');
INSERT INTO "model_versions" VALUES('release-v2-edge',3,1798880688224,1798880688224,NULL,NULL,'None','@HOME@/mlflow/artifacts/c4cb30dfd4c74a72a002331eb3cd7c8b/artifacts/model','c4cb30dfd4c74a72a002331eb3cd7c8b','READY',NULL,NULL,'@HOME@/mlflow/artifacts/c4cb30dfd4c74a72a002331eb3cd7c8b/artifacts/model','default');
INSERT INTO "model_versions" VALUES('release-v2-edge',4,1798881027292,1798881027292,NULL,NULL,'None','@HOME@/mlflow/artifacts/c4dca4984b754513a8b36ec321f4ae88/artifacts/model','c4dca4984b754513a8b36ec321f4ae88','READY',NULL,NULL,'@HOME@/mlflow/artifacts/c4dca4984b754513a8b36ec321f4ae88/artifacts/model','default');
CREATE TABLE online_scoring_configs (
	online_scoring_config_id VARCHAR(36) NOT NULL, 
	scorer_id VARCHAR(36) NOT NULL, 
	sample_rate FLOAT NOT NULL, 
	experiment_id INTEGER NOT NULL, 
	filter_string TEXT, 
	CONSTRAINT online_scoring_config_pk PRIMARY KEY (online_scoring_config_id), 
	CONSTRAINT fk_online_scoring_configs_scorer_id FOREIGN KEY(scorer_id) REFERENCES scorers (scorer_id) ON DELETE CASCADE, 
	CONSTRAINT fk_online_scoring_configs_experiment_id FOREIGN KEY(experiment_id) REFERENCES experiments (experiment_id)
);
CREATE TABLE "params" (
	"key" VARCHAR(250) NOT NULL, 
	value VARCHAR(8000) NOT NULL, 
	run_uuid VARCHAR(32) NOT NULL, 
	CONSTRAINT param_pk PRIMARY KEY ("key", run_uuid), 
	FOREIGN KEY(run_uuid) REFERENCES runs (run_uuid)
);
INSERT INTO "params" VALUES('source','the archive','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('split','8/5','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('scorer','deft','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('model.hidden','8','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('model.layers','1','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('model.aggregator','transformer','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('model.attention_heads','2','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('model.filter_heads','2','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('model.order','4','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('model.scales','(0.5, 1.0)','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('model.evolution','input','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('model.spectral','evolving','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('model.spatial','True','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('model.hrm','True','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('model.dropout','0.1','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('model.feature_dropout','0.15','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('model.context','True','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('model.pair_wavelet','True','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('model.sparsity','0.1','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('trees.rounds','12','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('trees.patience','100','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('trees.depth','3','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('trees.learning_rate','0.3','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('trees.row_share','0.8','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('trees.feature_share','0.3','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('trees.least_weight','0.1','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('trees.tree_feature_share','1.0','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('trees.max_licit','1000000000','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('arrival.rounds','12','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('arrival.patience','100','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('arrival.depth','4','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('arrival.learning_rate','0.3','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('arrival.row_share','0.8','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('arrival.feature_share','1.0','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('arrival.least_weight','0.1','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('arrival.tree_feature_share','0.3','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('arrival.max_licit','100000','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('arrival.enabled','True','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('train.scorer','deft','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('train.threshold','budget','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('train.block','never','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('train.alert_budget','0.08','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('train.review_cost','0','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('train.decline_cost','0','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('train.fraud_cost','0','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('train.seed','0','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('train.epochs','8','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('train.patience','6','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('train.learning_rate','0.01','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('train.weight_decay','0.01','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('train.unroll','2','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('train.split','8/5','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('history.features','history','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('history.half_lives','(1, 7, 30)','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('history.label_horizon','8d','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('history.evict_after','10d','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('window.length','86400s','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('window.origin','2024-01-01T00:00:00.000000Z','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('aggregates.paid_1d','count-by-src-over-86400000000','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('aggregates.sent_3d','sum-amount-by-src-over-259200000000','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('aggregates.usual_distance_5d','mean-number0-by-category0-src-over-432000000000','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('aggregates.most_received_2d','max-amount-by-dst-over-172800000000','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('aggregates.payers_on_device_2d','distinct-src-by-link0-over-172800000000','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('labels.mature_after','2d','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('labels.unlabelled','unknown','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('task','edge','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('device','cpu','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('deftstream','0.1.0','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('code_sha256','e158ffa7fbca3803f4fc73144aebb111ec01aeb1d1c1690f4502cc7e40a6e3bb','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "params" VALUES('source','the archive','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('split','8/5','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('scorer','trees','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('model.hidden','8','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('model.layers','1','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('model.aggregator','transformer','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('model.attention_heads','2','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('model.filter_heads','2','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('model.order','4','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('model.scales','(0.5, 1.0)','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('model.evolution','input','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('model.spectral','evolving','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('model.spatial','True','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('model.hrm','True','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('model.dropout','0.1','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('model.feature_dropout','0.15','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('model.context','True','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('model.pair_wavelet','True','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('model.sparsity','0.1','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('trees.rounds','12','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('trees.patience','100','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('trees.depth','3','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('trees.learning_rate','0.3','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('trees.row_share','0.8','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('trees.feature_share','0.3','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('trees.least_weight','0.1','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('trees.tree_feature_share','1.0','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('trees.max_licit','1000000000','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('arrival.rounds','12','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('arrival.patience','100','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('arrival.depth','4','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('arrival.learning_rate','0.3','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('arrival.row_share','0.8','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('arrival.feature_share','1.0','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('arrival.least_weight','0.1','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('arrival.tree_feature_share','0.3','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('arrival.max_licit','100000','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('arrival.enabled','True','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('train.scorer','trees','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('train.threshold','budget','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('train.block','never','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('train.alert_budget','0.08','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('train.review_cost','0','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('train.decline_cost','0','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('train.fraud_cost','0','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('train.seed','0','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('train.epochs','8','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('train.patience','6','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('train.learning_rate','0.01','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('train.weight_decay','0.01','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('train.unroll','2','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('train.split','8/5','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('history.features','history','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('history.half_lives','(1, 7, 30)','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('history.label_horizon','8d','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('history.evict_after','10d','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('window.length','86400s','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('window.origin','2024-01-01T00:00:00.000000Z','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('aggregates.paid_1d','count-by-src-over-86400000000','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('aggregates.sent_3d','sum-amount-by-src-over-259200000000','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('aggregates.usual_distance_5d','mean-number0-by-category0-src-over-432000000000','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('aggregates.most_received_2d','max-amount-by-dst-over-172800000000','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('aggregates.payers_on_device_2d','distinct-src-by-link0-over-172800000000','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('labels.mature_after','2d','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('labels.unlabelled','unknown','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('task','edge','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('device','cpu','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('deftstream','0.1.0','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('code_sha256','e158ffa7fbca3803f4fc73144aebb111ec01aeb1d1c1690f4502cc7e40a6e3bb','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "params" VALUES('source','the archive','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('split','8/5','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('scorer','deft+trees','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('model.hidden','8','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('model.layers','1','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('model.aggregator','transformer','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('model.attention_heads','2','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('model.filter_heads','2','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('model.order','4','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('model.scales','(0.5, 1.0)','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('model.evolution','input','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('model.spectral','evolving','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('model.spatial','True','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('model.hrm','True','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('model.dropout','0.1','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('model.feature_dropout','0.15','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('model.context','True','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('model.pair_wavelet','True','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('model.sparsity','0.1','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('trees.rounds','12','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('trees.patience','100','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('trees.depth','3','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('trees.learning_rate','0.3','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('trees.row_share','0.8','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('trees.feature_share','0.3','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('trees.least_weight','0.1','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('trees.tree_feature_share','1.0','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('trees.max_licit','1000000000','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('arrival.rounds','12','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('arrival.patience','100','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('arrival.depth','4','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('arrival.learning_rate','0.3','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('arrival.row_share','0.8','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('arrival.feature_share','1.0','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('arrival.least_weight','0.1','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('arrival.tree_feature_share','0.3','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('arrival.max_licit','100000','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('arrival.enabled','True','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('train.scorer','deft+trees','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('train.threshold','budget','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('train.block','never','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('train.alert_budget','0.08','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('train.review_cost','0','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('train.decline_cost','0','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('train.fraud_cost','0','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('train.seed','0','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('train.epochs','8','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('train.patience','6','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('train.learning_rate','0.01','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('train.weight_decay','0.01','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('train.unroll','2','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('train.split','8/5','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('history.features','history','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('history.half_lives','(1, 7, 30)','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('history.label_horizon','8d','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('history.evict_after','10d','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('window.length','86400s','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('window.origin','2024-01-01T00:00:00.000000Z','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('aggregates.paid_1d','count-by-src-over-86400000000','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('aggregates.sent_3d','sum-amount-by-src-over-259200000000','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('aggregates.usual_distance_5d','mean-number0-by-category0-src-over-432000000000','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('aggregates.most_received_2d','max-amount-by-dst-over-172800000000','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('aggregates.payers_on_device_2d','distinct-src-by-link0-over-172800000000','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('labels.mature_after','2d','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('labels.unlabelled','unknown','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('task','edge','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('device','cpu','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('deftstream','0.1.0','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('code_sha256','e158ffa7fbca3803f4fc73144aebb111ec01aeb1d1c1690f4502cc7e40a6e3bb','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "params" VALUES('source','the archive','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('scorer','deft','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('trigger','request','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('model.hidden','8','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('model.layers','1','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('model.aggregator','transformer','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('model.attention_heads','2','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('model.filter_heads','2','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('model.order','4','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('model.scales','(0.5, 1.0)','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('model.evolution','input','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('model.spectral','evolving','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('model.spatial','True','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('model.hrm','True','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('model.dropout','0.1','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('model.feature_dropout','0.15','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('model.context','True','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('model.pair_wavelet','True','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('model.sparsity','0.1','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('trees.rounds','12','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('trees.patience','100','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('trees.depth','3','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('trees.learning_rate','0.3','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('trees.row_share','0.8','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('trees.feature_share','0.3','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('trees.least_weight','0.1','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('trees.tree_feature_share','1.0','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('trees.max_licit','1000000000','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('arrival.rounds','12','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('arrival.patience','100','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('arrival.depth','4','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('arrival.learning_rate','0.3','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('arrival.row_share','0.8','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('arrival.feature_share','1.0','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('arrival.least_weight','0.1','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('arrival.tree_feature_share','0.3','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('arrival.max_licit','100000','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('arrival.enabled','True','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('train.scorer','deft','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('train.threshold','budget','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('train.block','never','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('train.alert_budget','0.08','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('train.review_cost','0','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('train.decline_cost','0','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('train.fraud_cost','0','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('train.seed','0','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('train.epochs','8','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('train.patience','6','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('train.learning_rate','0.01','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('train.weight_decay','0.01','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('train.unroll','2','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('train.split','8/5','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('history.features','history','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('history.half_lives','(1, 7, 30)','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('history.label_horizon','8d','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('history.evict_after','10d','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('window.length','86400s','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('window.origin','2024-01-01T00:00:00.000000Z','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('aggregates.paid_1d','count-by-src-over-86400000000','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('aggregates.sent_3d','sum-amount-by-src-over-259200000000','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('aggregates.usual_distance_5d','mean-number0-by-category0-src-over-432000000000','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('aggregates.most_received_2d','max-amount-by-dst-over-172800000000','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('aggregates.payers_on_device_2d','distinct-src-by-link0-over-172800000000','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('labels.mature_after','2d','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('labels.unlabelled','unknown','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('task','edge','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('device','cpu','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('deftstream','0.1.0','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('code_sha256','e158ffa7fbca3803f4fc73144aebb111ec01aeb1d1c1690f4502cc7e40a6e3bb','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('retrain.every_windows','0','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('retrain.every_labels','0','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('retrain.on_alarm','False','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('retrain.follow_up_every','auto','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('retrain.follow_up_for','auto','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('retrain.windows','auto','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('retrain.max_train_windows','1000','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('retrain.start','best','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('retrain.shadow_windows','0','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('retrain.promote','manual','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('gate.windows','auto','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('gate.min_illicit','30','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('gate.min_licit','30','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('gate.min_lift','2','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('gate.confidence','0.9','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('gate.max_alert_factor','3','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('gate.max_calibration_error','2','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('gate.max_base_rate','0.1','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('reasons','Too early Asked before the upgrade','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('windows.train','0:17','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('windows.validation','17:20','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('windows.gate','20:25','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('data_sha256','eb702b5100948c60fad3b2cd7d6a30829a48cef20a5f0d9f4b6e9ca5d3e476f5','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "params" VALUES('champion','3','c4dca4984b754513a8b36ec321f4ae88');
CREATE TABLE "registered_model_aliases" (
	alias VARCHAR(256) NOT NULL, 
	version INTEGER NOT NULL, 
	name VARCHAR(256) NOT NULL, 
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	CONSTRAINT registered_model_alias_pk PRIMARY KEY (workspace, name, alias), 
	CONSTRAINT fk_registered_model_aliases_registered_models FOREIGN KEY(workspace, name) REFERENCES registered_models (workspace, name) ON DELETE CASCADE ON UPDATE CASCADE
);
INSERT INTO "registered_model_aliases" VALUES('champion',3,'release-v2-edge','default');
INSERT INTO "registered_model_aliases" VALUES('challenger',1,'release-v2-edge','default');
CREATE TABLE "registered_model_tags" (
	"key" VARCHAR(250) NOT NULL, 
	value VARCHAR(5000), 
	name VARCHAR(256) NOT NULL, 
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	CONSTRAINT registered_model_tag_pk PRIMARY KEY (workspace, "key", name), 
	CONSTRAINT fk_registered_model_tags_registered_models FOREIGN KEY(workspace, name) REFERENCES registered_models (workspace, name) ON UPDATE CASCADE
);
INSERT INTO "registered_model_tags" VALUES('champions','1 3','release-v2-edge','default');
CREATE TABLE "registered_models" (
	name VARCHAR(256) NOT NULL, 
	creation_time BIGINT, 
	last_updated_time BIGINT, 
	description VARCHAR(5000), 
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	CONSTRAINT registered_model_pk PRIMARY KEY (workspace, name)
);
INSERT INTO "registered_models" VALUES('release-v2-edge',1798880639759,1798881027292,NULL,'default');
CREATE TABLE review_queue_items (
	queue_id VARCHAR(36) NOT NULL, 
	item_type VARCHAR(16) NOT NULL, 
	item_id VARCHAR(50) NOT NULL, 
	status VARCHAR(16) NOT NULL, 
	completed_by VARCHAR(250), 
	completed_time_ms BIGINT, 
	creation_time_ms BIGINT NOT NULL, 
	last_update_time_ms BIGINT NOT NULL, 
	CONSTRAINT review_queue_items_pk PRIMARY KEY (queue_id, item_id), 
	CONSTRAINT fk_review_queue_items_queue_id FOREIGN KEY(queue_id) REFERENCES review_queues (queue_id) ON DELETE CASCADE
);
CREATE TABLE review_queue_label_schemas (
	queue_id VARCHAR(36) NOT NULL, 
	schema_id VARCHAR(36) NOT NULL, 
	CONSTRAINT review_queue_label_schemas_pk PRIMARY KEY (queue_id, schema_id), 
	CONSTRAINT fk_review_queue_label_schemas_queue_id FOREIGN KEY(queue_id) REFERENCES review_queues (queue_id) ON DELETE CASCADE
);
CREATE TABLE review_queue_users (
	queue_id VARCHAR(36) NOT NULL, 
	user_id VARCHAR(250) NOT NULL, 
	CONSTRAINT review_queue_users_pk PRIMARY KEY (queue_id, user_id), 
	CONSTRAINT fk_review_queue_users_queue_id FOREIGN KEY(queue_id) REFERENCES review_queues (queue_id) ON DELETE CASCADE
);
CREATE TABLE review_queues (
	queue_id VARCHAR(36) NOT NULL, 
	experiment_id INTEGER NOT NULL, 
	name VARCHAR(250) NOT NULL, 
	queue_type VARCHAR(16) NOT NULL, 
	created_by VARCHAR(255), 
	creation_time_ms BIGINT NOT NULL, 
	last_update_time_ms BIGINT NOT NULL, 
	name_key VARCHAR(250) NOT NULL, 
	CONSTRAINT review_queues_pk PRIMARY KEY (queue_id), 
	CONSTRAINT fk_review_queues_experiment_id FOREIGN KEY(experiment_id) REFERENCES experiments (experiment_id) ON DELETE CASCADE, 
	CONSTRAINT uq_review_queues_experiment_name_key UNIQUE (experiment_id, name_key)
);
CREATE TABLE "runs" (
	run_uuid VARCHAR(32) NOT NULL, 
	name VARCHAR(250), 
	source_type VARCHAR(20), 
	source_name VARCHAR(500), 
	entry_point_name VARCHAR(50), 
	user_id VARCHAR(256), 
	status VARCHAR(9), 
	start_time BIGINT, 
	end_time BIGINT, 
	source_version VARCHAR(50), 
	lifecycle_stage VARCHAR(20), 
	artifact_uri VARCHAR(200), 
	experiment_id INTEGER, deleted_time BIGINT, 
	CONSTRAINT run_pk PRIMARY KEY (run_uuid), 
	CONSTRAINT source_type CHECK (source_type IN ('NOTEBOOK', 'JOB', 'LOCAL', 'UNKNOWN', 'PROJECT')), 
	CONSTRAINT runs_lifecycle_stage CHECK (lifecycle_stage IN ('active', 'deleted')), 
	FOREIGN KEY(experiment_id) REFERENCES experiments (experiment_id), 
	CHECK (status IN ('SCHEDULED', 'FAILED', 'FINISHED', 'RUNNING', 'KILLED'))
);
INSERT INTO "runs" VALUES('921206edc2f94aaebc7e411de4fcfa1a','train the archive','UNKNOWN','','','unknown','FINISHED',1798880603917,1798880639832,'','active','@HOME@/mlflow/artifacts/921206edc2f94aaebc7e411de4fcfa1a/artifacts',1,NULL);
INSERT INTO "runs" VALUES('274dafcbd1b84ec4b1eced3333153d53','train the archive','UNKNOWN','','','unknown','FINISHED',1798880640577,1798880647205,'','active','@HOME@/mlflow/artifacts/274dafcbd1b84ec4b1eced3333153d53/artifacts',1,NULL);
INSERT INTO "runs" VALUES('c4cb30dfd4c74a72a002331eb3cd7c8b','train the archive','UNKNOWN','','','unknown','FINISHED',1798880648159,1798880688277,'','active','@HOME@/mlflow/artifacts/c4cb30dfd4c74a72a002331eb3cd7c8b/artifacts',1,NULL);
INSERT INTO "runs" VALUES('c4dca4984b754513a8b36ec321f4ae88','retrain','UNKNOWN','','','unknown','FINISHED',1798880743415,1798881027500,'','active','@HOME@/mlflow/artifacts/c4dca4984b754513a8b36ec321f4ae88/artifacts',1,NULL);
CREATE TABLE scheduler_leases (
	lease_key VARCHAR(255) NOT NULL, 
	acquired_at BIGINT NOT NULL, 
	ttl_seconds INTEGER NOT NULL, 
	CONSTRAINT scheduler_leases_pk PRIMARY KEY (lease_key)
);
CREATE TABLE scorer_versions (
	scorer_id VARCHAR(36) NOT NULL, 
	scorer_version INTEGER NOT NULL, 
	serialized_scorer TEXT NOT NULL, 
	creation_time BIGINT, 
	CONSTRAINT scorer_version_pk PRIMARY KEY (scorer_id, scorer_version), 
	CONSTRAINT fk_scorer_versions_scorer_id FOREIGN KEY(scorer_id) REFERENCES scorers (scorer_id) ON DELETE CASCADE
);
CREATE TABLE scorers (
	experiment_id INTEGER NOT NULL, 
	scorer_name VARCHAR(256) NOT NULL, 
	scorer_id VARCHAR(36) NOT NULL, 
	CONSTRAINT scorer_pk PRIMARY KEY (scorer_id), 
	CONSTRAINT fk_scorers_experiment_id FOREIGN KEY(experiment_id) REFERENCES experiments (experiment_id) ON DELETE CASCADE
);
CREATE TABLE "secrets" (
	secret_id VARCHAR(36) NOT NULL, 
	secret_name VARCHAR(255) NOT NULL, 
	encrypted_value BLOB NOT NULL, 
	wrapped_dek BLOB NOT NULL, 
	kek_version INTEGER NOT NULL, 
	masked_value VARCHAR(500) NOT NULL, 
	provider VARCHAR(64), 
	auth_config TEXT, 
	description TEXT, 
	created_by VARCHAR(255), 
	created_at BIGINT NOT NULL, 
	last_updated_by VARCHAR(255), 
	last_updated_at BIGINT NOT NULL, 
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	CONSTRAINT secrets_pk PRIMARY KEY (secret_id), 
	CONSTRAINT uq_secrets_workspace_secret_name UNIQUE (workspace, secret_name)
);
CREATE TABLE skill_aliases (
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	organization VARCHAR(64) DEFAULT '' NOT NULL, 
	name VARCHAR(128) NOT NULL, 
	alias VARCHAR(256) NOT NULL, 
	version INTEGER NOT NULL, 
	CONSTRAINT skill_aliases_pk PRIMARY KEY (workspace, organization, name, alias), 
	CONSTRAINT skill_aliases_skill_fkey FOREIGN KEY(workspace, organization, name) REFERENCES skills (workspace, organization, name) ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE TABLE skill_tags (
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	organization VARCHAR(64) DEFAULT '' NOT NULL, 
	name VARCHAR(128) NOT NULL, 
	"key" VARCHAR(250) NOT NULL, 
	value TEXT, 
	CONSTRAINT skill_tags_pk PRIMARY KEY (workspace, organization, name, "key"), 
	CONSTRAINT skill_tags_skill_fkey FOREIGN KEY(workspace, organization, name) REFERENCES skills (workspace, organization, name) ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE TABLE skill_version_tags (
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	organization VARCHAR(64) DEFAULT '' NOT NULL, 
	name VARCHAR(128) NOT NULL, 
	version INTEGER NOT NULL, 
	"key" VARCHAR(250) NOT NULL, 
	value TEXT, 
	CONSTRAINT skill_version_tags_pk PRIMARY KEY (workspace, organization, name, version, "key"), 
	CONSTRAINT skill_version_tags_version_fkey FOREIGN KEY(workspace, organization, name, version) REFERENCES skill_versions (workspace, organization, name, version) ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE TABLE skill_versions (
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	organization VARCHAR(64) DEFAULT '' NOT NULL, 
	name VARCHAR(128) NOT NULL, 
	version INTEGER NOT NULL, 
	source_type VARCHAR(20), 
	source VARCHAR(2048), 
	ref VARCHAR(2048), 
	subpath VARCHAR(2048), 
	digest VARCHAR(64), 
	status VARCHAR(20) DEFAULT 'active' NOT NULL, 
	created_by VARCHAR(256), 
	last_updated_by VARCHAR(256), 
	created_at BIGINT NOT NULL, 
	last_updated_at BIGINT NOT NULL, 
	CONSTRAINT skill_versions_pk PRIMARY KEY (workspace, organization, name, version), 
	CONSTRAINT skill_versions_skill_fkey FOREIGN KEY(workspace, organization, name) REFERENCES skills (workspace, organization, name) ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE TABLE skills (
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	organization VARCHAR(64) DEFAULT '' NOT NULL, 
	name VARCHAR(128) NOT NULL, 
	description TEXT, 
	icons JSON, 
	search_text TEXT, 
	created_by VARCHAR(256), 
	last_updated_by VARCHAR(256), 
	created_at BIGINT NOT NULL, 
	last_updated_at BIGINT NOT NULL, 
	CONSTRAINT skills_pk PRIMARY KEY (workspace, organization, name)
);
CREATE TABLE span_metrics (
	trace_id VARCHAR(50) NOT NULL, 
	span_id VARCHAR(50) NOT NULL, 
	"key" VARCHAR(250) NOT NULL, 
	value FLOAT, 
	CONSTRAINT span_metrics_pk PRIMARY KEY (trace_id, span_id, "key"), 
	CONSTRAINT fk_span_metrics_span FOREIGN KEY(trace_id, span_id) REFERENCES spans (trace_id, span_id) ON DELETE CASCADE
);
CREATE TABLE "spans" (
	trace_id VARCHAR(50) NOT NULL, 
	experiment_id INTEGER NOT NULL, 
	span_id VARCHAR(50) NOT NULL, 
	parent_span_id VARCHAR(50), 
	name TEXT, 
	type VARCHAR(500), 
	status VARCHAR(50) NOT NULL, 
	start_time_unix_nano BIGINT NOT NULL, 
	end_time_unix_nano BIGINT, 
	duration_ns BIGINT GENERATED ALWAYS AS (end_time_unix_nano - start_time_unix_nano) STORED, 
	content TEXT NOT NULL, 
	input_cost FLOAT, 
	output_cost FLOAT, 
	total_cost FLOAT, 
	model_name VARCHAR(500), 
	model_provider VARCHAR(500), 
	CONSTRAINT spans_pk PRIMARY KEY (trace_id, span_id), 
	CONSTRAINT fk_spans_experiment_id FOREIGN KEY(experiment_id) REFERENCES experiments (experiment_id), 
	CONSTRAINT fk_spans_trace_id FOREIGN KEY(trace_id) REFERENCES trace_info (request_id) ON DELETE CASCADE
);
CREATE TABLE sql_assessment_daily_rollups (
	id INTEGER NOT NULL, 
	experiment_id INTEGER NOT NULL, 
	rollup_day DATE NOT NULL, 
	metric_name VARCHAR(250) NOT NULL, 
	grouping_set VARCHAR(50) NOT NULL, 
	sample_count BIGINT NOT NULL, 
	sum_value FLOAT, 
	min_value FLOAT, 
	max_value FLOAT, 
	CONSTRAINT sql_assessment_daily_rollups_pk PRIMARY KEY (id)
);
CREATE TABLE sql_span_cost_daily_rollups (
	id INTEGER NOT NULL, 
	experiment_id INTEGER NOT NULL, 
	rollup_day DATE NOT NULL, 
	metric_name VARCHAR(250) NOT NULL, 
	grouping_set VARCHAR(50) NOT NULL, 
	model_name VARCHAR(500), 
	model_provider VARCHAR(500), 
	sample_count BIGINT NOT NULL, 
	sum_value FLOAT, 
	min_value FLOAT, 
	max_value FLOAT, 
	CONSTRAINT sql_span_cost_daily_rollups_pk PRIMARY KEY (id)
);
CREATE TABLE sql_trace_metric_daily_rollups (
	id INTEGER NOT NULL, 
	experiment_id INTEGER NOT NULL, 
	rollup_day DATE NOT NULL, 
	metric_name VARCHAR(250) NOT NULL, 
	grouping_set VARCHAR(50) NOT NULL, 
	trace_status VARCHAR(50), 
	sample_count BIGINT NOT NULL, 
	sum_value FLOAT, 
	min_value FLOAT, 
	max_value FLOAT, 
	p50_value FLOAT, 
	p90_value FLOAT, 
	p99_value FLOAT, 
	CONSTRAINT sql_trace_metric_daily_rollups_pk PRIMARY KEY (id)
);
CREATE TABLE sql_trace_rollup_rebuild_queue (
	experiment_id INTEGER NOT NULL, 
	rollup_day DATE NOT NULL, 
	rollup_family VARCHAR(50) NOT NULL, 
	CONSTRAINT sql_trace_rollup_rebuild_queue_pk PRIMARY KEY (experiment_id, rollup_day, rollup_family)
);
CREATE TABLE "tags" (
	"key" VARCHAR(250) NOT NULL, 
	value VARCHAR(8000), 
	run_uuid VARCHAR(32) NOT NULL, 
	CONSTRAINT tag_pk PRIMARY KEY ("key", run_uuid), 
	FOREIGN KEY(run_uuid) REFERENCES runs (run_uuid)
);
INSERT INTO "tags" VALUES('mlflow.runName','train the archive','921206edc2f94aaebc7e411de4fcfa1a');
INSERT INTO "tags" VALUES('mlflow.runName','train the archive','274dafcbd1b84ec4b1eced3333153d53');
INSERT INTO "tags" VALUES('mlflow.runName','train the archive','c4cb30dfd4c74a72a002331eb3cd7c8b');
INSERT INTO "tags" VALUES('mlflow.runName','retrain','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "tags" VALUES('outcome','passed','c4dca4984b754513a8b36ec321f4ae88');
INSERT INTO "tags" VALUES('detail','PR-AUC 0.735 on windows 20:25 (57 illicit), against 0.709 for version 3 and a floor of 0.110. It leads in 92.5% of resamplings, and needs 90%. At arrival it is 0.734, against 0.463.','c4dca4984b754513a8b36ec321f4ae88');
CREATE TABLE "trace_info" (
	request_id VARCHAR(50) NOT NULL, 
	experiment_id INTEGER NOT NULL, 
	timestamp_ms BIGINT NOT NULL, 
	execution_time_ms BIGINT, 
	status VARCHAR(50) NOT NULL, 
	client_request_id VARCHAR(50), 
	request_preview VARCHAR(1000), 
	response_preview VARCHAR(1000), 
	db_payload_generation INTEGER DEFAULT '0' NOT NULL, trace_name VARCHAR(4096), session_id VARCHAR(250), input_tokens BIGINT, output_tokens BIGINT, total_tokens BIGINT, cache_read_input_tokens BIGINT, cache_creation_input_tokens BIGINT, cache_creation_input_tokens_above_1hr BIGINT, input_cost FLOAT, output_cost FLOAT, total_cost FLOAT, 
	CONSTRAINT trace_info_pk PRIMARY KEY (request_id), 
	CONSTRAINT fk_trace_info_experiment_id FOREIGN KEY(experiment_id) REFERENCES experiments (experiment_id) ON DELETE CASCADE
);
CREATE TABLE trace_metrics (
	request_id VARCHAR(50) NOT NULL, 
	"key" VARCHAR(250) NOT NULL, 
	value FLOAT, 
	CONSTRAINT trace_metrics_pk PRIMARY KEY (request_id, "key"), 
	CONSTRAINT fk_trace_metrics_request_id FOREIGN KEY(request_id) REFERENCES trace_info (request_id) ON DELETE CASCADE
);
CREATE TABLE "trace_request_metadata" (
	"key" VARCHAR(250) NOT NULL, 
	value VARCHAR(8000), 
	request_id VARCHAR(50) NOT NULL, 
	CONSTRAINT trace_request_metadata_pk PRIMARY KEY ("key", request_id), 
	CONSTRAINT fk_trace_request_metadata_request_id FOREIGN KEY(request_id) REFERENCES trace_info (request_id) ON DELETE CASCADE
);
CREATE TABLE "trace_tags" (
	"key" VARCHAR(250) NOT NULL, 
	value VARCHAR(8000), 
	request_id VARCHAR(50) NOT NULL, 
	CONSTRAINT trace_tag_pk PRIMARY KEY ("key", request_id), 
	CONSTRAINT fk_trace_tags_request_id FOREIGN KEY(request_id) REFERENCES trace_info (request_id) ON DELETE CASCADE
);
CREATE TABLE webhook_events (
	webhook_id VARCHAR(256) NOT NULL, 
	entity VARCHAR(50) NOT NULL, 
	action VARCHAR(50) NOT NULL, 
	CONSTRAINT webhook_event_pk PRIMARY KEY (webhook_id, entity, action), 
	FOREIGN KEY(webhook_id) REFERENCES webhooks (webhook_id) ON DELETE cascade
);
CREATE TABLE "webhooks" (
	webhook_id VARCHAR(256) NOT NULL, 
	name VARCHAR(256) NOT NULL, 
	description VARCHAR(1000), 
	url VARCHAR(500) NOT NULL, 
	status VARCHAR(20) DEFAULT 'ACTIVE' NOT NULL, 
	secret VARCHAR(1000), 
	creation_timestamp BIGINT, 
	last_updated_timestamp BIGINT, 
	deleted_timestamp BIGINT, 
	workspace VARCHAR(63) DEFAULT 'default' NOT NULL, 
	CONSTRAINT webhook_pk PRIMARY KEY (webhook_id)
);
CREATE TABLE workspaces (
	name VARCHAR(63) NOT NULL, 
	description TEXT, 
	default_artifact_root TEXT, trace_archival_location TEXT, trace_archival_retention VARCHAR(32), 
	CONSTRAINT workspaces_pk PRIMARY KEY (name)
);
INSERT INTO "workspaces" VALUES('default','Default workspace for legacy resources',NULL,NULL,NULL);
CREATE INDEX index_metrics_run_uuid ON metrics (run_uuid);
CREATE INDEX index_latest_metrics_run_uuid ON latest_metrics (run_uuid);
CREATE INDEX index_inputs_destination_type_destination_id_source_type ON inputs (destination_type, destination_id, source_type);
CREATE INDEX index_inputs_input_uuid ON inputs (input_uuid);
CREATE INDEX index_params_run_uuid ON params (run_uuid);
CREATE INDEX index_trace_tags_request_id ON trace_tags (request_id);
CREATE INDEX index_trace_request_metadata_request_id ON trace_request_metadata (request_id);
CREATE INDEX index_tags_run_uuid ON tags (run_uuid);
CREATE INDEX index_datasets_experiment_id_dataset_source_type ON datasets (experiment_id, dataset_source_type);
CREATE INDEX index_datasets_dataset_uuid ON datasets (dataset_uuid);
CREATE INDEX index_logged_model_metrics_model_id ON logged_model_metrics (model_id);
CREATE INDEX index_entity_associations_association_id ON entity_associations (association_id);
CREATE INDEX index_entity_associations_reverse_lookup ON entity_associations (destination_type, destination_id, source_type, source_id);
CREATE INDEX idx_webhook_events_entity ON webhook_events (entity);
CREATE INDEX idx_webhook_events_action ON webhook_events (action);
CREATE INDEX idx_webhook_events_entity_action ON webhook_events (entity, action);
CREATE UNIQUE INDEX index_scorers_experiment_id_scorer_name ON scorers (experiment_id, scorer_name);
CREATE INDEX index_scorer_versions_scorer_id ON scorer_versions (scorer_id);
CREATE INDEX index_evaluation_dataset_tags_dataset_id ON evaluation_dataset_tags (dataset_id);
CREATE INDEX index_evaluation_dataset_records_dataset_id ON evaluation_dataset_records (dataset_id);
CREATE INDEX index_endpoint_model_mappings_endpoint_id ON endpoint_model_mappings (endpoint_id);
CREATE INDEX index_endpoint_model_mappings_model_definition_id ON endpoint_model_mappings (model_definition_id);
CREATE INDEX index_endpoint_tags_endpoint_id ON endpoint_tags (endpoint_id);
CREATE INDEX index_trace_metrics_request_id ON trace_metrics (request_id);
CREATE UNIQUE INDEX unique_endpoint_model_linkage_mapping ON endpoint_model_mappings (endpoint_id, model_definition_id, linkage_type);
CREATE INDEX index_span_metrics_trace_id_span_id ON span_metrics (trace_id, span_id);
CREATE INDEX index_evaluation_datasets_created_time ON evaluation_datasets (created_time);
CREATE INDEX index_evaluation_datasets_name ON evaluation_datasets (name);
CREATE INDEX idx_webhooks_status ON webhooks (status);
CREATE INDEX idx_webhooks_name ON webhooks (name);
CREATE TRIGGER prevent_secrets_aad_mutation
BEFORE UPDATE ON secrets
FOR EACH ROW
WHEN OLD.secret_id != NEW.secret_id OR OLD.secret_name != NEW.secret_name
BEGIN
    SELECT RAISE(ABORT, 'secret_id and secret_name are immutable (used as AAD in encryption)');
END;
CREATE INDEX index_model_definitions_provider ON model_definitions (provider);
CREATE INDEX index_model_definitions_secret_id ON model_definitions (secret_id);
CREATE INDEX index_jobs_name_status_creation_time ON jobs (job_name, workspace, status, creation_time);
CREATE INDEX idx_experiments_workspace ON experiments (workspace);
CREATE INDEX idx_registered_models_workspace ON registered_models (workspace);
CREATE INDEX idx_experiments_workspace_creation_time ON experiments (workspace, creation_time);
CREATE INDEX idx_evaluation_datasets_workspace ON evaluation_datasets (workspace);
CREATE INDEX idx_webhooks_workspace ON webhooks (workspace);
CREATE INDEX idx_secrets_workspace ON secrets (workspace);
CREATE INDEX idx_endpoints_workspace ON endpoints (workspace);
CREATE INDEX idx_model_definitions_workspace ON model_definitions (workspace);
CREATE INDEX idx_budget_policies_workspace ON budget_policies (workspace);
CREATE INDEX index_issues_experiment_id ON issues (experiment_id);
CREATE INDEX index_issues_source_run_id ON issues (source_run_id);
CREATE INDEX index_issues_status ON issues (status);
CREATE INDEX index_metrics_run_uuid_key_step ON metrics (run_uuid, "key", step);
CREATE INDEX idx_guardrails_workspace ON guardrails (workspace);
CREATE INDEX idx_guardrails_scorer ON guardrails (scorer_id, scorer_version);
CREATE INDEX idx_guardrail_configs_endpoint_id ON guardrail_configs (endpoint_id);
CREATE INDEX idx_guardrail_configs_guardrail_id ON guardrail_configs (guardrail_id);
CREATE INDEX idx_model_version_tags_workspace_name_version ON model_version_tags (workspace, name, version);
CREATE INDEX idx_registered_model_tags_workspace_name ON registered_model_tags (workspace, name);
CREATE INDEX index_label_schemas_experiment_id ON label_schemas (experiment_id);
CREATE INDEX index_review_queues_experiment_id ON review_queues (experiment_id);
CREATE INDEX index_review_queue_users_user_id ON review_queue_users (user_id);
CREATE INDEX index_review_queue_items_queue_id_status ON review_queue_items (queue_id, status);
CREATE INDEX index_review_queue_items_item_id ON review_queue_items (item_id);
CREATE INDEX index_review_queue_label_schemas_schema_id ON review_queue_label_schemas (schema_id);
CREATE INDEX idx_mcp_server_versions_latest ON mcp_server_versions (workspace, name, status, version_major DESC, version_minor DESC, version_patch DESC);
CREATE INDEX ix_mcp_access_endpoints_server_name ON mcp_access_endpoints (workspace, server_name);
CREATE INDEX ix_mcp_access_endpoints_version ON mcp_access_endpoints (workspace, server_name, server_version);
CREATE INDEX ix_mcp_access_endpoints_alias ON mcp_access_endpoints (workspace, server_name, server_alias);
CREATE INDEX idx_budget_policies_target_value ON budget_policies (target_value);
CREATE INDEX index_trace_info_experiment_id_timestamp_ms ON trace_info (experiment_id, timestamp_ms);
CREATE INDEX index_trace_info_timestamp_ms_request_id ON trace_info (timestamp_ms, request_id);
CREATE INDEX index_assessments_trace_id_created_timestamp ON assessments (trace_id, created_timestamp);
CREATE INDEX index_assessments_assessment_type ON assessments (assessment_type);
CREATE INDEX index_assessments_last_updated_timestamp ON assessments (last_updated_timestamp);
CREATE INDEX index_assessments_run_id_created_timestamp ON assessments (run_id, created_timestamp);
CREATE INDEX index_spans_experiment_id_type_status ON spans (experiment_id, type, status);
CREATE INDEX index_spans_experiment_id_duration ON spans (experiment_id, duration_ns);
CREATE INDEX index_spans_experiment_id_start_time ON spans (experiment_id, start_time_unix_nano);
CREATE INDEX index_spans_experiment_id_status_type ON spans (experiment_id, status, type);
CREATE INDEX index_trace_info_experiment_id_session_id ON trace_info (experiment_id, session_id);
CREATE INDEX idx_trace_rollups_lookup ON sql_trace_metric_daily_rollups (experiment_id, rollup_day, metric_name, grouping_set, trace_status);
CREATE INDEX idx_span_cost_rollups_lookup ON sql_span_cost_daily_rollups (experiment_id, rollup_day, metric_name, grouping_set, model_name, model_provider);
CREATE INDEX idx_assessment_rollups_lookup ON sql_assessment_daily_rollups (experiment_id, rollup_day, metric_name, grouping_set);
CREATE INDEX idx_spans_cost_trace_time_cover ON spans (trace_id, start_time_unix_nano);
CREATE INDEX idx_spans_cost_exp_time_cover ON spans (experiment_id, start_time_unix_nano);
CREATE INDEX idx_assessments_exp_trace_ts ON assessments (experiment_id, trace_timestamp_ms);
CREATE INDEX idx_assessments_exp_trace_ts_name ON assessments (experiment_id, trace_timestamp_ms, name);
CREATE INDEX idx_assessments_exp_name_valid ON assessments (experiment_id, name, valid);
CREATE INDEX index_job_locks_job_id ON job_locks (job_id);
CREATE INDEX index_jobs_status_lease_expires_at ON jobs (status, lease_expires_at);
CREATE INDEX ix_skill_versions_latest_lookup ON skill_versions (workspace, organization, name, status, version);
CREATE INDEX ix_skill_versions_digest ON skill_versions (workspace, organization, name, digest);
CREATE INDEX index_issues_experiment_last_seen ON issues (experiment_id, last_seen_timestamp);
CREATE INDEX index_issues_experiment_updated ON issues (experiment_id, last_updated_timestamp);
CREATE INDEX index_issue_categories_hash ON issue_categories (category_hash);
COMMIT;
