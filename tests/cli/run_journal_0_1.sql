-- The journal that `llmjobs run` 0.1 left after test_run.py's two documents. It is never regenerated.
BEGIN TRANSACTION;
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);
INSERT INTO "facts" VALUES('service','http://127.0.0.1:8 (tenant default)');
INSERT INTO "facts" VALUES('prompt','05347730cdaa75a517d3d15e539b792c7d86c75c02c4b2fbc83d90bc2829aad7');
INSERT INTO "facts" VALUES('schema','1d8fc6ceb1f94c6326d6d5483d258fcb2e179e9869325b245d105c2219bf69fd');
INSERT INTO "facts" VALUES('model','4182765a191207bfca29e38532e6f5939ea8276a528390c73c8eeba3ecc332c0');
CREATE TABLE rows (key TEXT PRIMARY KEY, token TEXT, line INT, failed INT, result TEXT);
INSERT INTO "rows" VALUES('1f35583148262541280e3952a0682c629145decfadf213ccad6ab3eabec07005','88a63523a88546f38dcb127bc3780b31',1,0,'{"id":"job_01a2cc50ca97a58776919b18e5fa_000001","custom_id":"1:a.txt","line":1,"response":{"status_code":200,"request_id":"job_01a2cc50ca97a58776919b18e5fa_000001","body":{"id":"chatcmpl-1","object":"chat.completion","created":1,"model":"m-2026-01-01","choices":[{"index":0,"message":{"role":"assistant","content":"An answer from 0.1."},"finish_reason":"stop"}],"usage":{"prompt_tokens":100,"completion_tokens":20,"total_tokens":120}}},"error":null,"usage":{"input_tokens":100,"output_tokens":20,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null,"incomplete":true},"notes":[]}');
INSERT INTO "rows" VALUES('2e4c1e9d3c1132310363860312de6425444c8bcdeef867df1292249561dcef93','88a63523a88546f38dcb127bc3780b31',2,0,'{"id":"job_01a2cc50ca97a58776919b18e5fa_000002","custom_id":"2:b.md","line":2,"response":{"status_code":200,"request_id":"job_01a2cc50ca97a58776919b18e5fa_000002","body":{"id":"chatcmpl-1","object":"chat.completion","created":1,"model":"m-2026-01-01","choices":[{"index":0,"message":{"role":"assistant","content":"An answer from 0.1."},"finish_reason":"stop"}],"usage":{"prompt_tokens":100,"completion_tokens":20,"total_tokens":120}}},"error":null,"usage":{"input_tokens":100,"output_tokens":20,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null,"incomplete":true},"notes":[]}');
CREATE TABLE submissions (
        token TEXT PRIMARY KEY, file_id TEXT, endpoint TEXT, options TEXT, is_retry INT, batch_id TEXT, collected INT);
INSERT INTO "submissions" VALUES('88a63523a88546f38dcb127bc3780b31','file_01a2cc50ca9713a33daa1401496f','/v1/chat/completions','{"completion_window": null, "timeout_seconds": null}',0,'batch_01a2cc50ca97a58776919b18e5fa',1);
CREATE TABLE uploads (version TEXT PRIMARY KEY, file_id TEXT);
INSERT INTO "uploads" VALUES('3585a0edb1a8fa74a084431d7ae62eb850e52c32a158d5acfc27a61fe6d1c724','file_01a2cc50ca97b430c87c5a18a60f');
INSERT INTO "uploads" VALUES('397036c39212445e875e906c4b302b5521980524b5770c4fde708873976f320e','file_01a2cc50ca97ee0ca0f6b6afb110');
CREATE INDEX rows_by_line ON rows (token, line);
COMMIT;
PRAGMA user_version = 1;
