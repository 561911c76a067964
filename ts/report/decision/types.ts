export * from '../audit/decision.js';
