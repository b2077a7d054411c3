// cowork-client.js SCENE: plays Claude Desktop's side of the Cowork helper's protocol.
const assert = require('node:assert/strict');
const { execFileSync, spawn: start, spawnSync } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const http = require('node:http');
const net = require('node:net');
const { setTimeout: sleep } = require('node:timers/promises');

const base = process.env.CASE;
const socket = `${base}/run/claude-cowork-vm.sock`;
const TOKEN = 'sk-token-4f1d';
let helper, pipe, subscription, events, logged = '', lastId = 0;

function frame(message) {
  const body = Buffer.from(typeof message === 'string' ? message : JSON.stringify(message));
  const header = Buffer.alloc(4);
  header.writeUInt32BE(body.length);
  return Buffer.concat([header, body]);
}
async function connect(onMessage = () => {}) {
  const connection = net.connect(socket);
  let held = Buffer.alloc(0);
  connection.on('data', (chunk) => {
    for (held = Buffer.concat([held, chunk]); held.length >= 4 && held.length >= 4 + held.readUInt32BE(); held = held.subarray(4 + held.readUInt32BE()))
      onMessage(JSON.parse(held.subarray(4, 4 + held.readUInt32BE())));
  });
  await once(connection, 'connect');
  return connection.on('error', () => {});
}
async function until(condition) {
  for (const deadline = Date.now() + 120000 * (process.env.SLOWNESS ?? 1); !(await condition()); await sleep(10))
    assert.ok(Date.now() < deadline, `waited in vain for ${condition}`);
}
const waiting = new Map();
const send = (method, params) => new Promise((resolve) => {
  waiting.set(++lastId, resolve);
  pipe.write(frame({ method, params, id: lastId }));
});
async function call(method, params) {
  const reply = await send(method, params);
  assert.equal(reply.success, true, `${method}: ${reply.error}`);
  return reply.result;
}
const refused = async (method, params, pattern) => assert.match((await send(method, params)).error, pattern);
const single = (message) => new Promise((resolve) => connect(resolve).then((connection) => connection.end(frame(message))));
async function subscribe() {
  let acknowledged = false;
  subscription = await connect((message) => acknowledged ? events.push(message) : (acknowledged = message.success));
  subscription.write(frame({ method: 'subscribeEvents', params: { userDataName: 'Claude', userDataRoot: base } }));
  await until(() => acknowledged);
}
async function launch(...before) {
  helper = start('berth-cowork-helper', [...before, '-socket', socket], { env: { ...process.env, COWORK_VM_BACKEND: 'bwrap', DAEMON_ONLY: '1' } });
  helper.stdin.end();
  helper.stderr.on('data', (text) => (logged += text));
  await join();
}
async function join() {
  events = [];
  await until(async () => (pipe = await connect((reply) => waiting.get(reply.id)(reply)).catch(() => null)));
  await call('configure', { userDataName: 'Claude', userDataRoot: base, sessionOnly: true });
}
async function boot() {
  await call('stopVM');
  assert.deepEqual([await call('isRunning'), await call('isGuestConnected')], [{ running: false }, { connected: false }]);
  await Promise.all([subscribe(), call('startVM', { bundlePath: '/nonexistent', memoryGB: 4 })]);
  await until(async () => (await call('isGuestConnected')).connected);
  await until(() => events.some((event) => event.status === 'CONNECTED') && events.some((event) => event.status === 'REACHABLE'));
}
async function quit(signal = 'SIGTERM') {
  helper.kill(signal);
  await once(helper, 'exit');
}

const of = (id, type) => events.filter((event) => event.id === id && event.type === type);
const output = (id, type = 'stdout') => of(id, type).map((event) => event.data).join('');
async function exit(id) {
  await until(() => of(id, 'exit').length);
  assert.equal(events.findLast((event) => event.id === id).type, 'exit');
  return of(id, 'exit')[0];
}
const spawn = (id, script, more) => call('spawn', { id, name: 'quiet-fox', command: 'sh', args: ['-c', script], isResume: false, ...more });
async function run(script, more) {
  const id = `run-${lastId}`;
  await spawn(id, script, { oneShot: true, ...more });
  assert.equal((await exit(id)).exitCode, 0, output(id, 'stderr'));
  return output(id);
}
async function say(id, line) {
  const before = output(id).length;
  await call('writeStdin', { id, data: `${line} 2>&1; echo .\n` });
  await until(() => output(id).slice(before).endsWith('.\n'));
  return output(id).slice(before, -2);
}
function folder(name, mode, files = {}) {
  fs.mkdirSync(`${base}/${name}`, { recursive: true });
  for (const [file, text] of Object.entries(files)) fs.writeFileSync(`${base}/${name}/${file}`, text, { mode: 0o755 });
  return { path: `${base}/${name}`.slice(1), mode };
}
const workspaces = () => JSON.parse(execFileSync('berth', ['ls', '--json']));

const scenes = {
  async conversation() {
    await launch();
    await boot();
    const sdk = folder('sdk/1.2', 'ro', { claude: '#!/bin/sh\nexec sh\n' });
    await call('installSdk', { sdkSubpath: sdk.path.slice(0, -4), version: '1.2' });
    await call('addApprovedOauthToken', { token: TOKEN });
    await call('setDebugLogging', { enabled: true });
    const additionalMounts = {
      'My Próject: a': folder('work', 'rw', { victim: 'text' }),
      '.claude/skills': folder('skills', 'ro', { skill: 'skill\n' }),
      '.claude': folder('config', 'rwd'),
      outputs: { path: `${base}/made/outputs`.slice(1) },
      single: { path: `${base}/skills/skill`.slice(1), mode: 'ro' },
    };
    const broken = { absent: { path: 'no/such', mode: 'ro' }, '../up': folder('work', 'ro'), odd: folder('work', 'rwx'), dots: { path: `${base}/work/..`, mode: 'ro' } };
    const started = await call('spawn', { id: 'cli', name: 'quiet-fox', command: '/usr/local/bin/claude', args: [TOKEN], cwd: '/sessions/quiet-fox',
      env: { ANTHROPIC_API_KEY: '', EMPTY: '' }, additionalMounts: { ...additionalMounts, ...broken }, oauthToken: TOKEN, isResume: false });
    assert.deepEqual(started, { id: 'cli', failedMounts: Object.keys(broken) });
    assert.equal(await say('cli', 'echo $HOME $PWD $TMPDIR $CLAUDE_CODE_OAUTH_TOKEN ${ANTHROPIC_API_KEY-unset} ${EMPTY-unset} ${DAEMON_ONLY-unset}'),
      `/sessions/quiet-fox /sessions/quiet-fox /sessions/quiet-fox/tmp ${TOKEN} unset unset\n`);
    assert.equal(await say('cli', 'touch tmp/t mnt/.claude/c; echo kept >note; cat mnt/.claude/skills/skill mnt/single'), 'skill\nskill\n');
    assert.match(await say('cli', 'touch mnt/.claude/skills/x'), /Read-only/);

    const numbers = [...Array(12).keys()];
    assert.deepEqual(await Promise.all(numbers.map((n) => run(`echo ${n}`, { additionalMounts }))), numbers.map((n) => `${n}\n`));
    // Each has its own mounts, while the first process keeps all of its own.
    assert.equal(await run('ls -A mnt/My* mnt/.claude | wc -w; touch mnt/outputs/x 2>/dev/null || echo refused',
      { additionalMounts: { outputs: { ...additionalMounts.outputs, mode: 'ro' } } }), '4\nrefused\n');

    assert.match(await say('cli', 'rm mnt/My*/victim'), /Operation not permitted/);
    await call('mountPath', { processId: 'cli', subpath: additionalMounts['My Próject: a'].path, mountName: 'My Próject: a', mode: 'rwd' });
    assert.equal(await say('cli', 'rm mnt/My*/victim'), '');
    assert.deepEqual(fs.readdirSync(`${base}/work`), []);
    await call('mountPath', { processId: 'cli', subpath: folder('later', 'ro', { file: 'later\n' }).path, mountName: 'later', mode: 'ro' });
    assert.equal(await say('cli', `cat mnt/later/file; ln -s ${base}/log link; printf '\\0\\377' >mnt/outputs/result; truncate -s 8M large`), 'later\n');
    await refused('mountPath', { processId: 'cli', subpath: 'no/such', mountName: 'x', mode: 'ro' }, /No such file/);

    await spawn('text', String.raw`printf '\342\202'; sleep 0.2; printf '\254\377\0'; echo apart >&2; head -c 4; exit 130`, { additionalMounts });
    await call('writeStdin', { id: 'text', data: '😀' });
    assert.deepEqual(await exit('text'), { type: 'exit', id: 'text', exitCode: 130 });
    assert.deepEqual([output('text'), output('text', 'stderr')], ['€\ufffd\0😀', 'apart\n']);
    await call('spawn', { id: 'missing', name: 'quiet-fox', command: 'nonesuch', args: [] });
    assert.equal((await exit('missing')).exitCode, 127);

    assert.deepEqual(await call('isProcessRunning', { id: 'cli' }), { running: true });
    assert.match((await call('deleteSessionDirs', { names: ['quiet-fox'] })).errors['quiet-fox'], /running/);
    await call('kill', { id: 'cli', signal: 'TERM' });
    assert.deepEqual(await exit('cli'), { type: 'exit', id: 'cli', exitCode: 143, signal: 'SIGTERM' });
    assert.deepEqual(await call('isProcessRunning', { id: 'cli' }), { running: false, exitCode: 143 });
    await refused('writeStdin', { id: 'cli', data: 'x' }, /ended/);
    const read = (name) => ({ processName: 'quiet-fox', filePath: `/sessions/quiet-fox/${name}` });
    assert.deepEqual(await call('readFile', read('mnt/outputs/result')), { content: 'AP8=' });
    await refused('readFile', read('link'), /No such file/);
    await refused('readFile', read('large'), /does not fit/);

    await quit('SIGKILL');
    assert.equal(workspaces().length, 1);
    await until(() => workspaces().every((workspace) => workspace.state === 'stopped'));
    fs.rmSync(`${base}/later`, { recursive: true });
    await launch('/resources/cowork-vm-service.js');
    await boot();
    assert.equal(await run('cat note; ls -A mnt mnt/outputs | xargs; head -c 1000000 /dev/zero >tmp/big', { isResume: true, additionalMounts: { outputs: additionalMounts.outputs } }),
      'kept\nmnt: outputs mnt/outputs: result\n');
    await spawn('last', 'sleep 1000');
    await call('stopVM');
    await exit('last');
    const disk = await call('getSessionsDiskInfo', { lowWaterBytes: 1 });
    const real = fs.statfsSync(base);
    assert.ok(disk.totalBytes === real.blocks * real.bsize && disk.freeBytes > 0 && disk.sessions[0].name === 'quiet-fox' && disk.sessions[0].sizeBytes >= 1e6);
    const prune = (age) => call('pruneSessionCaches', { onlyIfFreeBytesBelow: 0, includeSessionTmp: true, sessionTmpOlderThanSeconds: age });
    await refused('pruneSessionCaches', { includeSessionTmp: true, sessionTmpOlderThanSeconds: '3600' }, /must be a number/);
    assert.equal((await prune(1e20)).freedBytes, 0);
    assert.equal((await prune(3600)).freedBytes, 0);
    assert.ok((await prune(0)).freedBytes >= 1e6);
    const isStored = (text) => spawnSync('grep', ['-rq', text, process.env.HOME]).status;
    assert.deepEqual([isStored('/usr/local/bin/claude'), isStored(TOKEN)], [0, 1]);
    assert.ok(logged.includes('call: spawn') && !logged.includes(TOKEN));
    const removal = await call('deleteSessionDirs', { names: ['quiet-fox', '..'] });
    assert.deepEqual([removal.deleted, Object.keys(removal.errors), workspaces()], [['quiet-fox'], ['..'], []]);
    assert.ok(fs.existsSync(`${base}/made/outputs/result`));
    await quit();
    assert.ok(!fs.existsSync(socket));
  },

  async domains() {
    const servers = [0, 1].map(() => http.createServer((request, response) => response.end()).listen(0, '127.0.0.1'));
    await Promise.all(servers.map((server) => once(server, 'listening')));
    const [first, second] = servers.map((server) => `localhost:${server.address().port}`);
    const probe = [first, second].map((host) => `curl -s --noproxy '' -o /dev/null -w '%{http_code} ' http://${host}/`).join(';');
    await launch();
    await boot();
    await spawn('long', 'sh', { allowedDomains: [first, 'not a host', 'dotless'] });
    assert.equal(await run(probe, { allowedDomains: [second] }), '403 200 ');
    assert.equal(await run(probe), '403 403 ');
    assert.equal(await say('long', probe), '200 403 ');
    await call('kill', { id: 'long' });
    await exit('long');
    assert.equal(await run(probe, { env: { ANTHROPIC_BASE_URL: `http://${second}/v1` } }), '403 200 ');
    assert.ok(workspaces()[0].hosts.includes('api.anthropic.com'));
    await quit();
    servers.forEach((server) => server.close());
  },

  async connections() {
    await launch();
    assert.equal(fs.statSync(socket).mode & 0o777, 0o600);
    assert.match(spawnSync('berth', ['serve', '--socket', socket]).stderr.toString(), /another server listens/);
    assert.deepEqual(await single({ method: 'getNetworkDrives' }), { success: true, result: { drives: [] } });
    assert.equal((await single({ method: 'getSessionsDiskInfo', id: 'x' })).id, 'x');
    assert.deepEqual(await single({ method: 'mystery' }), { success: false, error: 'Unknown method: mystery (handler not registered)' });
    for (const bad of [Buffer.alloc(4), Buffer.from([0, 0xa0, 0, 1]), frame('{"method":'), frame('[]'), frame('['.repeat(1e6))]) {
      const connection = await connect(() => assert.fail('it was answered'));
      connection.write(bad);
      await once(connection, 'close');
    }
    for (const method of ['createVM', 'sendGuestResponse', 'kill']) assert.deepEqual(await call(method, { id: 7 }), {});
    assert.deepEqual(await call('isProcessRunning', { id: 'unknown' }), { running: false });
    for (const [key, value] of [['cwd', 'a\0b'], ['env', ['A=1']], ['oauthToken', 7], ['additionalMounts', []]])
      await refused('spawn', { id: 'p', name: 'quiet-fox', command: 'true', [key]: value }, new RegExp(`'${key}' must be`));
    for (const name of ['../x', '', 7]) await refused('spawn', { id: 'p', name, command: 'true' }, /name/);

    // Nobody listens at first, and then somebody who does not read.
    await spawn('early', 'echo early', { additionalMounts: { run: folder('run', 'rw') } });
    await spawn('flood', 'seq 3000000', { additionalMounts: { run: folder('run', 'rw') } });
    await subscribe();
    subscription.pause();
    await sleep(1000);
    assert.deepEqual(await call('isRunning'), { running: false });
    subscription.resume();
    await exit('flood');
    assert.equal(output('early'), 'early\n');
    assert.ok(output('flood') === execFileSync('seq', ['3000000'], { encoding: 'utf8', maxBuffer: 1e8 }));

    // The same request from the host, from a session that was shared the socket's folder, and from any other sandbox.
    const request = `
import ctypes, socket, struct, sys
if sys.argv[2:] == ['filtered']:
    allow_all = ctypes.create_string_buffer(struct.pack('HBBI', 6, 0, 0, 0x7fff0000))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(38, 1, 0, 0, 0) == 0 and prctl(22, 2, struct.pack('HP', 1, ctypes.addressof(allow_all)), 0, 0) == 0
client = socket.socket(socket.AF_UNIX)
try:
    client.connect(sys.argv[1])
except (ConnectionRefusedError, PermissionError):
    sys.exit(print('unreachable'))
try:
    client.send(b'\\0\\0\\0\\x16{"method":"isRunning"}')
    print('served' if b'running' in client.recv(99) else 'closed')
except ConnectionError:
    print('closed')`;
    const ask = (wrapper, ...more) => execFileSync(wrapper[0], [...wrapper.slice(1), 'python3', '-c', request, socket, ...more], { encoding: 'utf8' });
    assert.deepEqual([ask(['env']), ask(['env'], 'filtered'), ask(['unshare', '-U'])], Array(3).fill('served\n'));
    assert.equal(ask(['unshare', '-U'], 'filtered'), 'closed\n');
    await until(() => /refused a connection: process \d+ is in a sandbox/.test(logged));
    // Where the kernel lets berth refuse the connection itself, the server never sees it.
    assert.match(await run('python3 -c "$CODE" mnt/run/claude-cowork-vm.sock', { env: { CODE: request }, additionalMounts: { run: folder('run', 'rw') } }), /^(unreachable|closed)\n$/);
    await quit();
  },

  async silence() {
    await launch();
    await subscribe();
    await spawn('stuck', 'echo started; sleep 1000');
    await until(() => output('stuck') === 'started\n');
    const [{ pid: keeper }] = workspaces();
    process.kill(keeper, 'SIGSTOP');
    try {
      await call('kill', { id: 'stuck' });
      assert.equal((await exit('stuck')).exitCode, 143);
      await quit();
    } finally {
      process.kill(keeper, 'SIGCONT');
    }
  },

  // With one descriptor left, the server can accept a peer but not look at it. With none, it cannot even accept.
  async descriptors() {
    await launch();
    const limit = (count) => execFileSync('prlimit', ['--pid', helper.pid, `--nofile=${count}:`]);
    const used = fs.readdirSync(`/proc/${helper.pid}/fd`).map(Number);
    const [firstFree, secondFree] = [...Array(used.length + 2).keys()].filter((fd) => !used.includes(fd));
    limit(secondFree);
    const unchecked = await connect(() => assert.fail('it was answered'));
    unchecked.write(frame({ method: 'isRunning' }));
    await new Promise((resolve) => unchecked.on('close', resolve));
    await until(() => /refused a connection: .*Too many open files/.test(logged));

    limit(firstFree);
    const queued = single({ method: 'isRunning' });
    // A server that spins never blocks, so it makes no voluntary context switches.
    const sleeps = () => Number(/^voluntary_ctxt_switches:\s*(\d+)/m.exec(fs.readFileSync(`/proc/${helper.pid}/status`, 'utf8'))[1]);
    const before = sleeps();
    await until(() => sleeps() >= before + 5);
    limit(1024);
    assert.deepEqual(await queued, { success: true, result: { running: false } });
    await quit();
  },

  // The server is systemd's, and limits its sessions to 100M.
  async service() {
    const systemctl = (...words) => execFileSync('systemctl', ['--user', ...words, 'berth-cowork'], { encoding: 'utf8' });
    const additionalMounts = { support: { path: process.env.SUPPORT.slice(1), mode: 'ro' } };
    await join();
    await boot();
    assert.equal(await run('echo kept >note; mnt/support/probe fill 200 || echo $?', { additionalMounts }), '137\n');
    process.kill(Number(systemctl('show', '--value', '-p', 'MainPID')), 'SIGKILL');
    await once(pipe, 'close');
    await join();
    await boot();
    assert.equal(await run('cat note'), 'kept\n');
    await spawn('last', 'sleep 1000');
    systemctl('stop');
    assert.equal(systemctl('show', '--value', '-p', 'Result'), 'success\n');
    await until(() => workspaces()[0].state === 'stopped');
    assert.ok(!fs.existsSync(socket));
  },

  async failure() {
    fs.appendFileSync(`${process.env.HOME}/.config/berth/berth.conf`, '[tools]\nbwrap = /nonexistent\n');
    await launch();
    await subscribe();
    await call('startVM', {});
    await until(() => events.some((event) => event.status === 'NOT_CONNECTED'));
    assert.deepEqual([await call('isRunning'), await call('isGuestConnected')], [{ running: false }, { connected: false }]);
    await refused('spawn', { id: 'p', name: 's', command: 'true' }, /nonexistent/);
    await quit();
  },
};

scenes[process.argv[2]]().then(() => process.exit(0), (error) => {
  console.error(error, logged.slice(-2000));
  process.exit(1);
});
