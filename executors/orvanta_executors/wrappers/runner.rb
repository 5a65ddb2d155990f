# Serve a Ruby script: runner.rb SCRIPT
require "json"

module Orvanta
  SCRIPT = ARGV.shift
  REQUESTS = IO.new(3, "r:UTF-8")
  REPLIES = IO.new(4, "w")
  POSITIONAL = %i[req opt].freeze
  NAMED = %i[req opt keyreq key].freeze

  class << self
    def reply(kind, body)
      REPLIES.write("#{kind} #{JSON.generate(body, max_nesting: 512)}\n")
    end

    def utf8(text) = text.to_s.dup.force_encoding("UTF-8").scrub

    def report(error)
      code = error.respond_to?(:orvanta_error_code) ? error.orvanta_error_code : error.instance_variable_get(:@orvanta_error_code)
      message = error.is_a?(SystemExit) ? "exited with status #{error.status} instead of returning" : error.message
      reply("error", {
        name: error.class.name&.split("::")&.last,
        message: utf8(message),
        stack: utf8(error.backtrace&.reject { |line| line.start_with?(__FILE__) }&.join("\n")),
        code: code && utf8(code),
        classes: error.class.ancestors.grep(Class).take_while { |c| c != Object }.filter_map(&:name),
      })
    end

    # JSON.generate would turn anything that it does not know into its `to_s`.
    def simplify(value)
      case value
      when nil, true, false, Integer, Float, String, Symbol then value
      when Hash then value.transform_values { |item| simplify(item) }
      when Numeric then decimal(value)
      when Time then value.strftime("%FT%T.%6N%:z")
      else
        return value.iso8601 if value.respond_to?(:iso8601)
        return simplify(value.as_json) if value.respond_to?(:as_json)
        return value.map { |item| simplify(item) }.to_a if value.is_a?(Enumerable) && !value.is_a?(Struct)
        return simplify(value.to_h) if value.respond_to?(:to_h)

        raise TypeError, "a value of class #{value.class} has no JSON form"
      end
    end

    # A decimal is a number when that keeps its value, and otherwise text.
    def decimal(value)
      return value.to_f if !value.finite? || value.to_f.to_s.to_r == value.to_r

      value.is_a?(Rational) ? value.to_s : value.to_s("F")
    end

    def call(main, given)
      names = main.parameters.filter_map { |kind, name| name if POSITIONAL.include?(kind) }
      present = names.select { |name| given.key?(name) }
      optional = main.parameters.filter_map { |kind, name| name if kind == :opt }
      gap = optional.drop_while { |name| given.key?(name) }.any? { |name| given.key?(name) }
      positional = gap ? filler(main, names).call(**given.slice(*names)) : given.values_at(*present)
      main.call(*positional, **given.except(*names))
    end

    # A call cannot skip a positional default, so this lambda has the same defaults as keywords.
    def filler(main, names)
      @filler ||= begin
        require "prism"
        statements = Prism.parse_file(SCRIPT).value.statements.body
        definition = statements.grep(Prism::DefNode).reverse.find { |node| node.name == :main }
        defaults = definition.parameters.optionals.to_h { |node| [node.name, node.value.slice] }
        keywords = names.map { |name| "#{name}: #{defaults[name]}" }
        TOPLEVEL_BINDING.eval("->(#{keywords.join(", ")}) { [#{names.join(", ")}] }")
      end
    end

    def load_main
      load SCRIPT
      raise NameError, "the script defines no method main" unless TOPLEVEL_BINDING.receiver.respond_to?(:main, true)

      TOPLEVEL_BINDING.receiver.method(:main)
    rescue Exception => e
      report(e)
      exit!
    end

    def serve
      [REPLIES, $stdout, $stderr].each { |io| io.sync = true }
      [REQUESTS, REPLIES].each { |io| io.close_on_exec = true }
      reply("up", nil)
      main = load_main
      named = main.parameters.select { |kind, _| NAMED.include?(kind) }
      reply("loaded", {
        parameters: named.map { |kind, name| { name: name, required: %i[req keyreq].include?(kind) } },
        takes_rest: main.parameters.any? { |kind, _| kind == :keyrest },
      })
      folder = Dir.pwd
      REQUESTS.each_line do |request|
        result = call(main, JSON.parse(request, max_nesting: false).transform_keys(&:to_sym))
      rescue Exception => e
        report(e)
      else
        succeed(result)
      ensure
        Dir.chdir(folder)
      end
    end

    def succeed(result)
      reply("result", simplify(result))
    rescue StandardError, SystemStackError => e
      reply("error", { name: "ResultError", message: utf8("the result is not JSON: #{e.message}") })
    end
  end
end

Orvanta.serve
