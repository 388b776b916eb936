// Runs one call through a policy document, as Microsoft's policy reference describes each element.
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Net.Http;
using System.Net.Http.Headers;
using System.Threading;
using System.Xml.Linq;

namespace Apim;

class Pipeline(Context context, Call call, Func<IResponse> backend)
{
    class Returned : Exception;
    public class Failure(string reason, int status) : Exception(reason) { public int Status = status, RetryAfter; }

    static readonly HttpClient client = new(new HttpClientHandler { UseProxy = false });
    static readonly ConcurrentDictionary<string, object> cache = new();

    public readonly List<string> Traces = new();

    public IResponse Run(XElement policy)
    {
        var section = "inbound";
        try
        {
            try
            {
                Execute(policy.Element("inbound"), context.Request);
                section = "backend";
                context.Response = backend();
                section = "outbound";
                Execute(policy.Element("outbound"), context.Response);
            }
            catch (Failure failure)
            {
                context.LastError = new(failure.Message, section);
                context.Response = new() { StatusCode = failure.Status };
                if (failure.RetryAfter > 0) context.Response.headers["Retry-After"] = [$"{failure.RetryAfter}"];
                Execute(policy.Element("on-error"), context.Response);
            }
        }
        catch (Returned) { }
        return context.Response;
    }

    void Execute(XElement parent, Message message)
    {
        foreach (var element in parent?.Elements() ?? []) Step(element, message);
    }

    void Step(XElement e, Message message)
    {
        switch (e.Name.LocalName)
        {
            case "base": break;
            case "fragment": Execute(e, message); break;
            case "choose":
                Execute(e.Elements("when").FirstOrDefault(when => (bool)Value(when, "condition")) ?? e.Element("otherwise"), message);
                break;
            case "retry":
                Execute(e, message);
                for (var left = Number(e, "count"); left > 0 && (bool)Value(e, "condition"); left--) Execute(e, message);
                break;
            case "set-variable": context.variables[Text(e, "name")] = Scalar(Value(e, "value")); break;
            case "set-header" when Text(e, "exists-action") == "delete": message.headers.Remove(Text(e, "name")); break;
            case "set-header": message.headers[Text(e, "name")] = e.Elements("value").Select(v => (string)Evaluate(v.Value)).ToArray(); break;
            case "set-body": message.Body = new((string)Evaluate(e.Value)); break;
            case "set-status": ((IResponse)message).StatusCode = Number(e, "code"); Text(e, "reason"); break;
            case "set-method": ((Request)message).Method = e.Value; break;
            case "set-url": break; // read by Send
            case "send-request": context.variables[Text(e, "response-variable-name")] = Send(e); break;
            case "return-response":
                var response = e.Attribute("response-variable-name") is { } name ? (IResponse)context.variables[name.Value] : new();
                Execute(e, response);
                context.Response = response;
                throw new Returned();
            case "trace": Traces.Add($"{Text(e, "source")} {Text(e, "severity")}: {Evaluate(e.Element("message").Value)}"); break;
            case "rate-limit-by-key": Limit(e, "key " + Text(e, "counter-key")); break;
            case "rate-limit": if (context.Subscription != null) Limit(e, "subscription " + context.Subscription.Id); break;
            case "authentication-managed-identity": Authenticate(e, message); break;
            case "cache-store-value": cache[Text(e, "key")] = Value(e, "value"); break;
            case "cache-lookup-value":
                context.variables[Text(e, "variable-name")] = cache.GetValueOrDefault(Text(e, "key"), Value(e, "default-value"));
                break;
            case "check-header":
                if (context.Request.Headers.GetValueOrDefault(Text(e, "name"), "") != e.Element("value").Value)
                    throw new Failure("HeaderValueNotAllowed", Number(e, "failed-check-httpcode"));
                break;
            case "validate-jwt": context.variables[Text(e, "output-token-variable-name")] = Decode(Text(e, "header-name")); break;
            default: throw new InvalidDataException($"the stand-in does not know <{e.Name}>");
        }
    }

    void Limit(XElement e, string key)
    {
        var (left, wait) = Counters.Take(call.Service + " " + key, call.Tier.EndsWith("V2"), Number(e, "calls"), Number(e, "renewal-period"), call.Now);
        if (e.Attribute("remaining-calls-variable-name") is { } name) context.variables[name.Value] = left;
        if (wait > 0) throw new Failure("RateLimitExceeded", 429) { RetryAfter = wait };
    }

    // The reference does not say whether an output variable spares the header, so the stand-in takes the worse case.
    void Authenticate(XElement e, Message message)
    {
        if (call.Tokens?.GetValueOrDefault(Text(e, "resource")) is not { } token)
        {
            if (Text(e, "ignore-error") != "true") throw new Failure("TokenNotObtained", 500);
            return;
        }
        message.headers["Authorization"] = ["Bearer " + token];
        if (e.Attribute("output-token-variable-name") is { } name) context.variables[name.Value] = token;
    }

    IResponse Send(XElement e)
    {
        var draft = new Request();
        Execute(e, draft);
        var request = new HttpRequestMessage(new(draft.Method), (string)Evaluate(e.Element("set-url").Value)) { Content = new StringContent(draft.Body.text) };
        request.Content.Headers.Clear();
        foreach (var (name, values) in draft.headers)
            (name == "Content-Type" ? request.Content.Headers : (HttpHeaders)request.Headers).Add(name, values);
        using var timeout = new CancellationTokenSource(TimeSpan.FromSeconds(Number(e, "timeout")));
        try
        {
            using var reply = client.SendAsync(request, timeout.Token).GetAwaiter().GetResult();
            var response = new IResponse { StatusCode = (int)reply.StatusCode, Body = new(reply.Content.ReadAsStringAsync().Result) };
            foreach (var (name, values) in reply.Headers.NonValidated.Concat(reply.Content.Headers.NonValidated)) response.headers[name] = values.ToArray();
            return response;
        }
        catch (Exception error) when (error is HttpRequestException or OperationCanceledException)
        {
            return Text(e, "ignore-error") == "true" ? null : throw new Failure("Timeout", 500);
        }
    }

    // Decode takes a token's claims as plain JSON after "Bearer ". The stand-in checks no signature.
    Jwt Decode(string header)
    {
        var value = context.Request.Headers.GetValueOrDefault(header, "");
        if (!value.StartsWith("Bearer ")) throw new Failure("TokenNotPresent", 401);
        var claims = Program.Parse<Dictionary<string, string>>(value["Bearer ".Length..]);
        return new(claims.GetValueOrDefault("sub"), claims.ToDictionary(claim => claim.Key, claim => new[] { claim.Value }));
    }

    static object Scalar(object value) =>
        value is string or ValueType ? value : throw new InvalidDataException($"set-variable does not document {value?.GetType()}");

    int Number(XElement e, string name) => Convert.ToInt32(Value(e, name));
    string Text(XElement e, string name) => (string)Value(e, name);
    object Value(XElement e, string name) => Evaluate((string)e.Attribute(name) ?? "");

    object Evaluate(string text)
    {
        var expression = Expressions.Compile(text);
        try { return expression(context); }
        catch (Exception error)
        {
            Traces.Add($"expression failed: {error.Message}");
            throw new Failure("ExpressionValueEvaluationFailure", 500);
        }
    }
}
