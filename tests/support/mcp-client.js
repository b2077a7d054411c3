// mcp-client.js SCENE: talks to `berth mcp` through the official SDK. It runs in the project's folder.
const assert = require('node:assert/strict');
const { execFileSync, spawnSync } = require('node:child_process');
const fs = require('node:fs');
const { setTimeout: sleep } = require('node:timers/promises');
const sdk = (name) => require(require.resolve(`@modelcontextprotocol/sdk/${name}.js`, { paths: [`${__dirname}/extra`] }));
const { Client } = sdk('client/index');
const { StdioClientTransport } = sdk('client/stdio');
const { ElicitRequestSchema } = sdk('types');

const outside = process.env.CASE;
const berth = (...args) => execFileSync('berth', args, { encoding: 'utf8' });
const textOf = (result) => result.content.map((item) => item.text).join('|');
let client;

async function connect(args, onQuestion) {
  client = new Client({ name: 'test', version: '1' }, { capabilities: onQuestion ? { elicitation: { form: {} } } : {} });
  if (onQuestion) client.setRequestHandler(ElicitRequestSchema, (request) => onQuestion(request.params.message));
  await client.connect(new StdioClientTransport({ command: 'berth', args: ['mcp', ...args], env: process.env }));
}
const call = (name, args, options) => client.callTool({ name, arguments: args }, undefined, options);
async function succeeds(name, args) {
  const result = await call(name, args);
  assert.equal(result.isError, false, textOf(result));
  return textOf(result);
}
async function fails(name, args, pattern) {
  const result = await call(name, args);
  assert.match(textOf(result), pattern);
  assert.equal(result.isError, true);
  return textOf(result);
}
async function until(condition) {
  while (!(await condition())) await sleep(20);
}

const scenes = {
  async tools() {
    await connect([]);
    const { tools } = await client.listTools();
    assert.deepEqual(tools.map((tool) => `${tool.name}(${tool.inputSchema.required})${tool.annotations.readOnlyHint ? ' reads' : ''}`), [
      'bash(command)', 'read(path) reads', 'write(path,content)', 'edit(path,old,new)', 'glob(pattern) reads', 'grep(pattern) reads',
      'request_folder(path,justification)']);
    await client.ping();

    const content = 'nul \0 mark \x01 0 \\u0000 "é" 😀\r\n';
    await succeeds('write', { path: 'dir/file', content });
    assert.equal(fs.readFileSync('dir/file', 'utf8'), content);
    await succeeds('write', { path: 'half', content: '\ud83d|\ude00' });
    assert.equal(fs.readFileSync('half', 'utf8'), '\ufffd|\ufffd');
    assert.equal(await succeeds('bash', { command: 'cat dir/file; printf "\\377" >&2; read line || echo closed' }), `${content}\ufffdclosed\n`);
    await fails('read', { path: 'dir/file' }, /binary/);
    await fails('bash', { command: 'touch a\0b' }, /NUL/);
    await fails('bash', { command: 'echo said; exit 3' }, /^said\n\|\[exit status 3\]$/);
    await fails('bash', { command: 'sleep 100', timeout: 0.2 }, /timed out/);
    await fails('bash', { cmd: 'true' }, /'command' must be a string/);
    await fails('read', { path: 'a', lines: 1 }, /no parameter 'lines'/);
    await fails('read', { path: `${outside}/log` }, /^not-found: /);
    await fails('bash', { command: 'curl -fs http://refused.test/' }, /refused.test:80 is not allowed/);
    await assert.rejects(call('nonesuch', {}), { code: -32602 });

    fs.writeFileSync('numbers', Array.from({ length: 3000 }, (_, n) => `line ${n + 1}\n`).join(''));
    assert.match(await succeeds('read', { path: 'numbers' }), /line 2000\n\|\[cut: read on with offset 2001\]$/);
    assert.equal(await succeeds('read', { path: 'numbers', offset: 3000 }), 'line 3000\n');
    await fails('edit', { path: 'numbers', old: 'line 299', new: '' }, /^ambiguous: .* 11 matches/);
    await succeeds('edit', { path: 'numbers', old: 'line 3000', new: 'last' });
    assert.equal(await succeeds('grep', { pattern: '^LAST', ignore_case: true }), 'numbers:3000:last\n');
    assert.match(await succeeds('grep', { pattern: 'line' }), /\[cut: there are more/);
    assert.equal(await succeeds('glob', { pattern: 'f*', path: 'dir' }), 'dir/file\n');
    const flood = await succeeds('bash', { command: 'echo first; yes €€€€ | head -c 13000000; echo last' });
    assert.match(flood, /^first\n[^\ufffd]*\[cut: \d+ bytes are missing here\][^\ufffd]*last\n$/);
    assert.ok(Buffer.byteLength(flood) < 66000);
    assert.ok(tools.every((tool) => tool._meta['anthropic/maxResultSizeChars'] > 66000));

    const image = Buffer.concat([Buffer.from('89504e470d0a1a0a', 'hex'), Buffer.alloc(200000, '\n')]);
    fs.writeFileSync('picture.PNG', image);
    assert.deepEqual((await call('read', { path: 'picture.PNG' })).content, [{ type: 'image', mimeType: 'image/png', data: image.toString('base64') }]);

    const stop = new AbortController();
    const slow = call('bash', { command: 'touch started; sleep 1000' }, { signal: stop.signal });
    await until(() => fs.existsSync('started'));
    const numbers = [...Array(16).keys()].map(String);
    assert.deepEqual(await Promise.all(numbers.map((n) => succeeds('bash', { command: `printf ${n}` }))), numbers);
    stop.abort();
    await assert.rejects(slow);
    await until(async () => (await call('bash', { command: 'pgrep -x sleep' })).isError);
    await client.close();
    await until(() => berth('ls', '--json').trim() === '[]');
  },

  async elicitation() {
    const questions = [];
    let answer;
    await connect(['--allow-escalation'], (question) => (questions.push(question), answer));
    fs.mkdirSync(`${outside}/data`);
    fs.writeFileSync(`${outside}/data/file`, 'marker');
    const path = `${outside}/data/file`;
    const reading = { path, allow_read: [path], justification: 'to look\x1b' };
    await fails('read', { path, allow_read: [path] }, /needs a 'justification'/);
    for (answer of [{ action: 'decline' }, { action: 'accept', content: { approve: false } }])
      await fails('read', reading, /^rejected: /);
    answer = { action: 'cancel' };
    berth('approve', /berth approve (\w+)/.exec(await fails('read', reading, /^pending: /))[1]);
    assert.equal(await succeeds('read', reading), 'marker');
    answer = { action: 'accept', content: { approve: true } };
    assert.equal(await succeeds('read', reading), 'marker');
    assert.ok(questions[3].includes(`to read    ${path}\n`) && questions[3].includes('to look\\x1b'), questions[3]);
    await fails('read', { path }, /^not-found/);
    assert.equal(await succeeds('bash', { command: `cat ${path}`, escalate: true, justification: 'why' }), 'marker');
    assert.match(questions[4], /OUTSIDE the sandbox/);
    await succeeds('request_folder', { path: `${outside}/data`, justification: 'why' });
    assert.equal(await succeeds('read', { path }), 'marker');
    await fails('write', { path, content: '' }, /^read-only/);
    assert.equal(questions.length, 6);
    await client.close();
  },

  async approve() {
    berth('create', 'w');
    await connect(['w']);
    const writing = { path: `${outside}/new`, content: 'text', allow_write: [`${outside}/new`], justification: 'why' };
    const [, id] = /berth approve (\w+)/.exec(await fails('write', writing, /^pending: /));
    const repeated = succeeds('write', writing);
    await sleep(300);
    assert.ok(!fs.existsSync(writing.path));
    berth('approve', id);
    await repeated;
    assert.equal(fs.readFileSync(writing.path, 'utf8'), 'text');
    const [, second] = /berth approve (\w+)/.exec(await fails('write', writing, /^pending: /));
    berth('approve', second);
    const other = { ...writing, content: 'other' };
    berth('reject', /berth approve (\w+)/.exec(await fails('write', other, /^pending: /))[1]);
    await fails('write', other, /^rejected: /);
    await fails('bash', { command: 'true', escalate: true, justification: 'why' }, /without --allow-escalation/);
    await client.close();
    assert.equal(JSON.parse(berth('inspect', 'w', '--json')).state, 'running');
  },

  async wire() {
    const ping = (id) => `{"jsonrpc":"2.0","id":${id},"method":"ping"}`;
    const lines = ['{', '['.repeat(100000), `${ping(0)} 1`, '\xff', '{"id":1}', `[${ping('"a"')},${ping(2)}]\r`, '', '{"jsonrpc":"2.0","id":3,"method":"no"}',
      '{"jsonrpc":"2.0","method":"notifications/other"}', '{"jsonrpc":"2.0","id":4,"method":"initialize","params":{"protocolVersion":"1"}}', ping(5)];
    const { stdout, status } = spawnSync('berth', ['mcp'], { input: Buffer.from(lines.join('\n'), 'latin1'), encoding: 'utf8' });
    const brief = (reply) => Array.isArray(reply) ? reply.map(brief) : `${reply.id} ${reply.error?.code ?? reply.result.protocolVersion ?? 'ok'}`;
    assert.deepEqual(stdout.trim().split('\n').map((line) => brief(JSON.parse(line))),
      [...Array(4).fill('null -32700'), '1 -32600', ['a ok', '2 ok'], '3 -32601', '4 2025-11-25', '5 ok']);
    assert.equal(status, 0);
  },
};

scenes[process.argv[2]]().catch((error) => {
  console.error(error);
  process.exit(1);
});
