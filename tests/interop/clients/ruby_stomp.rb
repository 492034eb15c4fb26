# frozen_string_literal: true

# Usage: ruby ruby_stomp.rb HOST:PORT
require 'stomp'
require 'timeout'

HOST, PORT = ARGV.fetch(0).split(':')
# By default it speaks 1.0, which has neither escapes nor heart-beats.
MODERN = { 'accept-version' => '1.2', 'host' => '/' }.freeze

def expect(found, wanted)
  raise "expected #{wanted.inspect}, found #{found.inspect}" unless found == wanted
end

def connect(headers = {})
  # Not "reliable": a silent reconnect would hide a dropped connection.
  Stomp::Connection.new('', '', HOST, PORT.to_i, false, 5, headers.dup)
end

def subscribed(queue, mode = 'auto', headers = {})
  connect(headers).tap { |client| client.subscribe(queue, id: 's', ack: mode) }
end

def receive(client, body)
  message = client.receive or raise 'the connection has closed'
  expect([message.command, message.body.b], ['MESSAGE', body.b])
  message
end

def disconnect(client)
  client.disconnect(receipt: 'bye')
  expect(client.disconnect_receipt.headers['receipt-id'], 'bye')
end

def round_trip(client, queue, body, headers = {})
  client.publish(queue, body, headers)
  receive(client, body).tap { disconnect(client) }
end

CASES = {
  'connect' => lambda do |_queue|
    client = connect
    expect([client.connection_frame.command, client.protocol], ['CONNECTED', '1.0'])
    disconnect(client)
  end,
  'subscribe' => lambda do |queue|
    headers = round_trip(subscribed(queue), queue, 'hello').headers
    expect(headers.values_at('destination', 'subscription'), [queue, 's'])
  end,
  'text' => ->(queue) { round_trip(subscribed(queue), queue, "héllo, wörld ✓\nsecond line") },
  'binary' => ->(queue) { round_trip(subscribed(queue), queue, (0..255).to_a.pack('C*')) },
  'escaped-headers' => lambda do |queue|
    value = "colon: backslash\\ newline\n return\r end"
    message = round_trip(subscribed(queue, 'auto', MODERN), queue, 'hello', 'a:b' => value.dup)
    expect(message.headers['a:b'], value)
  end,
  'ack' => lambda do |queue|
    first = subscribed(queue, 'client')
    %w[acked unacked].each { |body| first.publish(queue, body) }
    acked = receive(first, 'acked')
    receive(first, 'unacked')
    first.ack(acked.headers['message-id'])
    disconnect(first)
    # Order is kept, so the acked one would come first.
    second = subscribed(queue)
    expect(receive(second, 'unacked').headers['redelivered'], 'true')
    disconnect(second)
  end,
  'commit' => lambda do |queue|
    client = subscribed(queue)
    client.begin('t')
    client.publish(queue, 'inside', transaction: 't')
    client.publish(queue, 'outside')
    receive(client, 'outside')
    client.commit('t')
    receive(client, 'inside')
    disconnect(client)
  end,
  'abort' => lambda do |queue|
    client = subscribed(queue)
    client.begin('t')
    client.publish(queue, 'inside', transaction: 't')
    client.abort('t')
    round_trip(client, queue, 'after')
  end,
  'heart-beats' => lambda do |queue|
    client = subscribed(queue, 'auto', MODERN.merge('heart-beat' => '1000,1000'))
    expect(client.connection_frame.headers['heart-beat'], '1000,1000')
    # Either end gives up after three intervals at most.
    sleep 4.5
    expect([client.hb_sent, client.hb_received], [true, true])
    round_trip(client, queue, 'still here')
  end,
  'disconnect' => lambda do |queue|
    first = connect
    first.publish(queue, 'last words')
    disconnect(first)
    second = subscribed(queue)
    receive(second, 'last words')
    disconnect(second)
  end
}.freeze

threads = CASES.to_h do |name, run|
  thread = Thread.new do
    Timeout.timeout(20) { run.call("/queue/ruby-stomp-#{name}") }
    'ok'
  rescue StandardError => e
    "FAILED: #{e.message.gsub(/\s+/, ' ')}"
  end
  [name, thread]
end
threads.each { |name, thread| printf("%-28s %-28s %s\n", 'ruby-stomp', name, thread.value) }
exit(threads.values.all? { |thread| thread.value == 'ok' })
