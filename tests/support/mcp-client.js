// mcp-client.js SCENE [CLIENT]: talks to `berth mcp` through an official client. It runs in the project's folder.
// CLIENT is `stateless`, the current client at revision 2026-07-28, or `handshake`, the 1.x SDK at 2025-11-25.
const assert = require('node:assert/strict');
const { execFileSync, spawn, spawnSync } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const readline = require('node:readline');
const { setTimeout: sleep } = require('node:timers/promises');

const STATELESS = '2026-07-28';
const [scene, kind = 'stateless'] = process.argv.slice(2);
const outside = process.env.CASE;
const load = (name) => require(require.resolve(`@modelcontextprotocol/${name}`, { paths: [`${__dirname}/extra`] }));
const berth = (...args) => execFileSync('berth', args, { encoding: 'utf8' });
const report = (...args) => JSON.parse(berth(...args, '--json'));
const textOf = (result) => result.content.map((item) => item.text).join('|');
const YES = { action: 'accept', content: { approve: true } };
let client;

async function connect(args, onQuestion, options = { versionNegotiation: { mode: { pin: STATELESS } } }) {
  const isOld = kind === 'handshake';
  const { Client } = load(isOld ? 'sdk/client/index.js' : 'client');
  const { StdioClientTransport } = load(isOld ? 'sdk/client/stdio.js' : 'client/stdio');
  client = new Client({ name: 'test', version: '1' }, { capabilities: onQuestion ? { elicitation: { form: {} } } : {}, ...(isOld ? {} : options) });
  if (onQuestion)
    client.setRequestHandler(isOld ? load('sdk/types.js').ElicitRequestSchema : 'elicitation/create', (request) => onQuestion(request.params.message));
  await client.connect(new StdioClientTransport({ command: 'berth', args: ['mcp', ...args], env: process.env }));
}
const call = (name, args, options) =>
  kind === 'handshake' ? client.callTool({ name, arguments: args }, undefined, options) : client.callTool({ name, arguments: args }, options);

// For what no official client would send: `berth mcp` on bare pipes. `ask` gives the response to one stateless request.
const envelope = (capabilities = {}) => ({ 'io.modelcontextprotocol/protocolVersion': STATELESS, 'io.modelcontextprotocol/clientCapabilities': capabilities });
function startBare(...args) {
  const server = spawn('berth', ['mcp', ...args], { stdio: ['pipe', 'pipe', 'inherit'] });
  const messages = [];
  let lastId = 0;
  readline.createInterface(server.stdout).on('line', (line) => messages.push(JSON.parse(line)));
  const send = (message) => server.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  async function ask(method, params) {
    const id = ++lastId;
    send({ id, method, params: { _meta: envelope({ elicitation: {} }), ...params } });
    await until(() => messages.some((message) => message.id === id));
    return messages.find((message) => message.id === id);
  }
  async function end() {
    server.stdin.end();
    assert.deepEqual(await once(server, 'close'), [0, null]);
  }
  return { messages, ask, end };
}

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
  for (const deadline = Date.now() + 120000 * (process.env.SLOWNESS ?? 1); !(await condition()); await sleep(10))
    assert.ok(Date.now() < deadline, `waited in vain for ${condition}`);
}

const scenes = {
  async tools() {
    await connect([]);
    const { tools } = await client.listTools();
    assert.deepEqual(tools.map((tool) => `${tool.name}(${tool.inputSchema.required})${tool.annotations.readOnlyHint ? ' reads' : ''}`), [
      'bash(command)', 'read(path) reads', 'write(path,content)', 'edit(path,old,new)', 'glob(pattern) reads', 'grep(pattern) reads',
      'request_folder(path,justification)']);
    if (kind === 'handshake') await client.ping();
    else assert.equal(client.getNegotiatedProtocolVersion(), STATELESS);
    assert.equal(client.getServerVersion().name, 'berth');
    assert.match(client.getInstructions(), /sandbox/);

    const content = 'nul \0 mark \x01 0 \x010 \x1f \x9b \\u0000 "é" 😀\r\n';
    await succeeds('write', { path: 'dir/file', content });
    assert.equal(fs.readFileSync('dir/file', 'utf8'), content);
    await succeeds('write', { path: 'half', content: '\ud83d|\ude00' });
    assert.equal(fs.readFileSync('half', 'utf8'), '\ufffd|\ufffd');
    assert.equal(await succeeds('bash', { command: 'cat dir/file; printf "\\377" >&2; read line || echo closed' }), `${content}\ufffdclosed\n`);
    assert.equal(await succeeds('bash', { command: 'echo $0' }), 'bash\n');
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
    const progress = [];
    const slow = call('bash', { command: 'touch started; sleep 1000' }, { signal: stop.signal, onprogress: (update) => progress.push(update) });
    await until(() => fs.existsSync('started'));
    const numbers = [...Array(16).keys()].map(String);
    assert.deepEqual(await Promise.all(numbers.map((n) => succeeds('bash', { command: `printf ${n}` }))), numbers);
    await until(() => progress.length >= 2);
    assert.deepEqual([progress[0].progress, progress[1].progress, progress[1].message], [1, 2, 'running']);
    await until(async () => !(await call('bash', { command: 'pgrep -x sleep' })).isError);
    stop.abort();
    await assert.rejects(slow);
    await until(async () => textOf(await call('bash', { command: 'pgrep -x sleep' })) === '[exit status 1]');
    assert.equal(report('ls').length, 1);
    await client.close();
    await until(() => report('ls').length === 0);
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
    answer = YES;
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
    let activity;
    const repeated = call('write', writing, { onprogress: (update) => (activity = update.message) });
    await until(() => activity === "waiting for the user's approval");
    assert.ok(!fs.existsSync(writing.path));
    berth('approve', id);
    assert.equal(textOf(await repeated), 'wrote 4 bytes');
    assert.equal(fs.readFileSync(writing.path, 'utf8'), 'text');
    const [, second] = /berth approve (\w+)/.exec(await fails('write', writing, /^pending: /));
    berth('approve', second);
    const other = { ...writing, content: 'other' };
    berth('reject', /berth approve (\w+)/.exec(await fails('write', other, /^pending: /))[1]);
    await fails('write', other, /^rejected: /);
    await fails('bash', { command: 'true', escalate: true, justification: 'why' }, /without --allow-escalation/);
    await client.close();
    assert.equal(report('inspect', 'w').state, 'running');
  },

  // Under the stateless revision the answer comes back in a second call, which could be any call.
  async binding() {
    const server = startBare();
    const path = `${outside}/granted`;
    const write = (content, more) => server.ask('tools/call', { name: 'write', arguments: { path, content, allow_write: [path], justification: 'why' }, ...more });
    async function question(content, more) {
      const { result } = await write(content, more);
      assert.equal(result.resultType, 'input_required');
      assert.ok(result.inputRequests.approval.params.message.includes(`to write   ${path}\n`));
      assert.ok(!fs.existsSync(path));
      return result.requestState;
    }
    const answer = (requestState, approval = YES) => ({ requestState, inputResponses: { approval } });
    const outcome = async (content, more) => textOf((await write(content, more)).result);

    // A yes counts for nothing without a state, with an invented one, or with the state of another call.
    await question('shown', answer(undefined));
    assert.equal((await write('shown', answer('invented'))).error.code, -32602);
    const misused = await question('shown');
    await question('swapped', answer(misused));
    assert.equal((await write('shown', answer(misused))).error.code, -32602);
    // A state without an answer, or with the answer to something else, asks again.
    await question('shown', { requestState: await question('shown'), inputResponses: { other: YES } });

    // A yes serves once, even when the same request was shown twice.
    const [first, second] = [await question('shown'), await question('shown')];
    assert.equal(await outcome('shown', answer(first)), 'wrote 5 bytes');
    assert.equal(fs.readFileSync(path, 'utf8'), 'shown');
    fs.rmSync(path);
    assert.equal((await write('shown', answer(first))).error.code, -32602);
    const third = await question('shown', answer(second));

    // A no holds even against an approval from a terminal.
    const latest = (await write('shown')).result.inputRequests.approval.params.message.split(':')[0];
    berth('approve', latest);
    assert.match(await outcome('shown', answer(third, { action: 'decline' })), /^rejected: /);
    assert.ok(!fs.existsSync(path));

    // Each request says for itself whether its client can ask.
    assert.match(await outcome('other', { _meta: envelope() }), /^pending: /);
    assert.ok(server.messages.every((message) => !message.method), 'a stateless client was sent a request');
    await server.end();
  },

  async revisions() {
    // The official client probes a copy of the server that it then kills, so the probe must start no sandbox.
    const server = startBare();
    const { result } = await server.ask('server/discover');
    assert.deepEqual([result.resultType, result.supportedVersions, result.capabilities], ['complete', [STATELESS], { tools: {} }]);
    for (const method of ['ping', 'initialize']) assert.equal((await server.ask(method)).error.code, -32601);
    const future = await server.ask('tools/list', { _meta: { ...envelope(), 'io.modelcontextprotocol/protocolVersion': '2999-01-01' } });
    assert.deepEqual([future.error.code, future.error.data], [-32022, { supported: [STATELESS], requested: '2999-01-01' }]);
    await server.end();
    assert.ok(!fs.existsSync(`${process.env.HOME}/.local/state/berth/workspaces`));

    berth('create', 'w');
    assert.ok(fs.existsSync(`${process.env.HOME}/.local/state/berth/workspaces`));
    await connect(['w'], undefined, { versionNegotiation: { mode: 'auto' } });
    assert.equal(client.getNegotiatedProtocolVersion(), STATELESS);
    const subscription = await client.listen({ toolsListChanged: true });
    assert.deepEqual(subscription.honoredFilter, {});
    await subscription.close();
    await client.close();
    for (const revision of ['2025-11-25', '2025-06-18', '2025-03-26', '2024-11-05']) {
      await connect(['w'], undefined, { supportedProtocolVersions: [revision] });
      assert.equal(client.getNegotiatedProtocolVersion(), revision);
      assert.equal((await client.listTools()).tools.length, 7);
      assert.equal(await succeeds('bash', { command: `printf ${revision}` }), revision);
      await client.close();
    }
  },

  async shell() {
    await connect(['--image', 'box']);
    assert.equal(await succeeds('bash', { command: 'echo $0' }), 'sh\n');
    await client.close();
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

    // A line that is too long costs only itself, even if it begins with blanks.
    const long = spawnSync('berth', ['mcp'], { input: `${' '.repeat(2 ** 26)}${ping(1)}\n${ping(2)}`, encoding: 'utf8' });
    assert.deepEqual(long.stdout.trim().split('\n').map((line) => brief(JSON.parse(line))), ['null -32700', '2 ok']);
    const full = spawnSync('berth', ['mcp'], { input: ping(1), stdio: ['pipe', fs.openSync('/dev/full', 'w'), 'pipe'], encoding: 'utf8' });
    assert.match(full.stderr, /cannot write to the MCP client: No space/);
    assert.equal(full.status, 125);
  },
};

scenes[scene]().catch((error) => {
  console.error(error);
  process.exit(1);
});
