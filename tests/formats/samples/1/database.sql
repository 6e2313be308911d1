BEGIN TRANSACTION;
CREATE TABLE gateway_keys (
	name TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	terms TEXT NOT NULL, 
	created DOUBLE NOT NULL, 
	revoked DOUBLE, 
	PRIMARY KEY (name)
);
INSERT INTO "gateway_keys" VALUES('sample','512d87e8f612e162bfa87d7ee2d5b281cc82fe02cd28b2506de4d7be611f2ee5','{"tenant":"acme","admin":false,"models":[],"retention":null,"budget":100000000000,"per":"month","rates":{"claude-*":"600/minute"}}',1.79890119846595525742e+09,NULL);
CREATE TABLE key_spend (
	period TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	cost BIGINT NOT NULL, 
	PRIMARY KEY (period, "key")
);
INSERT INTO "key_spend" VALUES('2027-01','sample',50311000);
INSERT INTO "key_spend" VALUES('2027-01-02','sample',50311000);
CREATE TABLE ledger_events (
	day TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	name TEXT NOT NULL, 
	outcome TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	count BIGINT NOT NULL, 
	PRIMARY KEY (day, kind, name, outcome, reason)
);
INSERT INTO "ledger_events" VALUES('2027-01-02','tool','advisor','max_uses_exceeded','',1);
INSERT INTO "ledger_events" VALUES('2027-01-02','tool','advisor','ok','',1);
INSERT INTO "ledger_events" VALUES('2027-01-02','tool','advisor','unavailable','500 api_error',1);
INSERT INTO "ledger_events" VALUES('2027-01-02','tool','code_execution','ok','',3);
INSERT INTO "ledger_events" VALUES('2027-01-02','tool','web_fetch','ok','',2);
INSERT INTO "ledger_events" VALUES('2027-01-02','tool','web_fetch','url_not_in_prior_context','no permitted source has shown the URL',1);
INSERT INTO "ledger_events" VALUES('2027-01-02','tool','web_search','ok','',2);
CREATE TABLE ledger_requests (
	id TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	"key" TEXT NOT NULL, 
	model TEXT NOT NULL, 
	status INTEGER NOT NULL, 
	cost BIGINT NOT NULL, 
	consultations INTEGER, 
	decisions TEXT, 
	entry JSON NOT NULL, 
	PRIMARY KEY (id, at)
);
INSERT INTO "ledger_requests" VALUES('req_sc_18f6fb1c465284ed0c81f97f',1798901200.03859,'sample','claude-sonnet-4-6',200,42646000,3,NULL,'{"id":"req_sc_18f6fb1c465284ed0c81f97f","at":1798901200.038586,"endpoint":"/v1/messages","tenant":"acme","key":"sample","retention":"zdr","model":"claude-sonnet-4-6","upstream":"claude","status":200,"first_byte":0.38846,"seconds":0.38854,"cost":42646000,"unpriced":2,"consultations":3,"advisor":"claude-opus-5","route":{"advisor":"local","web_search":"local","web_fetch":"local"},"iterations":[{"role":"executor","model":"claude-sonnet-4-6","upstream":"claude","started":0.22079,"ended":0.22495,"cost":4818000,"input_tokens":1456,"output_tokens":30},{"role":"advisor","model":"claude-opus-5","upstream":"claude","started":0.22885,"ended":0.23102,"cost":10345000,"input_tokens":2004,"output_tokens":13,"caching":-2505000},{"role":"executor","model":"claude-sonnet-4-6","upstream":"claude","started":0.23136,"ended":0.23354,"cost":5067000,"input_tokens":1519,"output_tokens":34},{"role":"advisor","model":"claude-opus-5","upstream":"claude","started":0.23558,"ended":0.23736,"cost":0,"cause":"500 api_error"},{"role":"executor","model":"claude-sonnet-4-6","upstream":"claude","started":0.23759,"ended":0.23972,"cost":6189000,"input_tokens":1693,"output_tokens":74},{"role":"executor","model":"claude-sonnet-4-6","upstream":"claude","started":0.31341,"ended":0.31633,"cost":8289000,"input_tokens":1978,"output_tokens":157},{"role":"executor","model":"claude-sonnet-4-6","upstream":"claude","started":0.38404,"ended":0.38806,"cost":7938000,"input_tokens":2336,"output_tokens":62},{"role":"search","model":"tavily","upstream":"","started":0.23978,"ended":0.24373,"cost":null,"searches":1},{"role":"search","model":"tavily","upstream":"","started":0.37204,"ended":0.37355,"cost":null,"searches":1}],"runs":[{"tool":"advisor","started":0.22505,"ended":0.23112,"outcome":"ok","cause":"","chars_read":0,"chars_kept":0},{"tool":"advisor","started":0.2336,"ended":0.23745,"outcome":"unavailable","cause":"500 api_error","chars_read":0,"chars_kept":0},{"tool":"advisor","started":0.23381,"ended":0.23382,"outcome":"max_uses_exceeded","cause":"","chars_read":0,"chars_kept":0},{"tool":"web_search","started":0.23978,"ended":0.24373,"outcome":"ok","cause":"","chars_read":0,"chars_kept":0},{"tool":"web_fetch","started":0.24043,"ended":0.31296,"outcome":"ok","cause":"","chars_read":0,"chars_kept":0},{"tool":"web_fetch","started":0.24072,"ended":0.24214,"outcome":"url_not_in_prior_context","cause":"no permitted source has shown the URL","chars_read":0,"chars_kept":0},{"tool":"code_execution","started":0.31643,"ended":0.37933,"outcome":"ok","cause":"","chars_read":181,"chars_kept":66},{"tool":"code_execution","started":0.34074,"ended":0.38359,"outcome":"ok","cause":"","chars_read":305,"chars_kept":30},{"tool":"code_execution","started":0.34079,"ended":0.38394,"outcome":"ok","cause":"","chars_read":0,"chars_kept":134},{"tool":"web_search","started":0.37204,"ended":0.37355,"outcome":"ok","cause":"","chars_read":0,"chars_kept":0},{"tool":"web_fetch","started":0.38002,"ended":0.38226,"outcome":"ok","cause":"","chars_read":0,"chars_kept":0}]}');
INSERT INTO "ledger_requests" VALUES('req_sc_18f6fb1c5d9c9fe9c73eaeab',1798901200.42931,'sample','claude-sonnet-4-6',200,7665000,NULL,NULL,'{"id":"req_sc_18f6fb1c5d9c9fe9c73eaeab","at":1798901200.429306,"endpoint":"/v1/messages","tenant":"acme","key":"sample","retention":"zdr","model":"claude-sonnet-4-6","upstream":"claude","status":200,"first_byte":0.01901,"seconds":0.01911,"cost":7665000,"advisor":"claude-opus-5","route":{"advisor":"local","web_search":"local","web_fetch":"local"},"changes":["abandoned server tool call closed"],"iterations":[{"role":"executor","model":"claude-sonnet-4-6","upstream":"claude","started":0.00889,"ended":0.01895,"cost":7665000,"input_tokens":2510,"output_tokens":9}]}');
CREATE TABLE ledger_sums (
	day TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	executor TEXT NOT NULL, 
	advisor TEXT NOT NULL, 
	role TEXT NOT NULL, 
	model TEXT NOT NULL, 
	upstream TEXT NOT NULL, 
	requests BIGINT NOT NULL, 
	failed BIGINT NOT NULL, 
	offered BIGINT NOT NULL, 
	consulted BIGINT NOT NULL, 
	consultations BIGINT NOT NULL, 
	calls BIGINT NOT NULL, 
	input_tokens BIGINT NOT NULL, 
	output_tokens BIGINT NOT NULL, 
	cache_read_tokens BIGINT NOT NULL, 
	cache_write_tokens BIGINT NOT NULL, 
	searches BIGINT NOT NULL, 
	cost BIGINT NOT NULL, 
	unpriced BIGINT NOT NULL, 
	caching_saved BIGINT NOT NULL, 
	caching_would_save BIGINT NOT NULL, 
	chars_read BIGINT NOT NULL, 
	chars_kept BIGINT NOT NULL, 
	PRIMARY KEY (day, tenant, "key", executor, advisor, role, model, upstream)
)
 WITHOUT ROWID

;
INSERT INTO "ledger_sums" VALUES('2027-01-02','acme','sample','claude-sonnet-4-6','claude-opus-5','advisor','claude-opus-5','claude',0,0,0,0,0,2,2004,13,0,0,0,10345000,0,0,-2505000,0,0);
INSERT INTO "ledger_sums" VALUES('2027-01-02','acme','sample','claude-sonnet-4-6','claude-opus-5','executor','claude-sonnet-4-6','claude',2,0,2,1,3,6,11492,366,0,0,0,39966000,0,0,0,486,230);
INSERT INTO "ledger_sums" VALUES('2027-01-02','acme','sample','claude-sonnet-4-6','claude-opus-5','search','tavily','',0,0,0,0,0,0,0,0,0,0,2,0,2,0,0,0,0);
CREATE TABLE ledger_version (
	version_num VARCHAR(32) NOT NULL, 
	PRIMARY KEY (version_num)
);
INSERT INTO "ledger_version" VALUES('0001');
CREATE TABLE rate_counters (
	name TEXT NOT NULL, 
	count BIGINT NOT NULL, 
	expires DOUBLE NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "rate_counters" VALUES('LIMITER/512d87e8f612e162bfa87d7ee2d5b281/claude-sonnet-4-6/600/1/minute',2,1.79890126025565934178e+09);
INSERT INTO "rate_counters" VALUES('LIMITER/512d87e8f612e162bfa87d7ee2d5b281/claude-opus-5/600/1/minute',2,1.79890126026522541042e+09);
CREATE TABLE unsealings (
	at DOUBLE NOT NULL, 
	who TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	sha256 TEXT NOT NULL, 
	opened INTEGER NOT NULL, 
	reason TEXT NOT NULL, 
	PRIMARY KEY (at, who)
);
CREATE INDEX ledger_requests_at ON ledger_requests (at);
CREATE INDEX ledger_requests_consulted ON ledger_requests (at) WHERE consultations IS NOT NULL;
CREATE INDEX ledger_requests_failed ON ledger_requests (at) WHERE status >= 400;
CREATE INDEX ledger_requests_policy ON ledger_requests (at) WHERE decisions IS NOT NULL;
COMMIT;
